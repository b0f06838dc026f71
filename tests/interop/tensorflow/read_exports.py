"""Prints, as JSON, what TensorFlow finds in a StepStats file and a TFRecord file."""

import json
import sys
from pathlib import Path

import tensorflow as tf
from google.protobuf.json_format import MessageToDict
from tensorflow.core.framework.step_stats_pb2 import AllocationRecord, StepStats
from tensorflow.python.client.timeline import Timeline

step_stats_path, tfrecord_path = sys.argv[1:]
stats = StepStats.FromString(Path(step_stats_path).read_bytes())
size = stats.ByteSize()
stats.DiscardUnknownFields()
records = map(AllocationRecord.FromString, tf.data.TFRecordDataset(tfrecord_path).as_numpy_iterator())
found = {
    "unknown_bytes": size - stats.ByteSize(),
    "stats": MessageToDict(stats, always_print_fields_with_no_presence=True, preserving_proto_field_name=True),
    "timeline": json.loads(Timeline(stats).generate_chrome_trace_format(show_memory=True))["traceEvents"],
    "records": [[record.alloc_micros, record.alloc_bytes] for record in records],
}
json.dump(found, sys.stdout)
