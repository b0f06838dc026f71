"""Layers under TensorFlow's profiler: as a tf.function, eagerly, compiled by XLA, and in a Session."""

import contextlib
import tempfile
from pathlib import Path

import tensorflow as tf
from serving import ROWS, RUNS, WIDTH, finish, wait
from tensorflow.tsl.profiler.protobuf import xplane_pb2

tf.config.threading.set_intra_op_parallelism_threads(1)
rows, weights = tf.ones([ROWS, WIDTH]), tf.eye(WIDTH)


@tf.function
def serve(rows, weights):
    hidden = tf.tanh(tf.matmul(rows, weights, name="first"), name="squash")
    return tf.nn.softmax(tf.matmul(hidden, weights, name="second"), name="scores")


@tf.function(jit_compile=True)
def compiled(rows, weights):
    return tf.sin(tf.matmul(rows, weights))


with tf.Graph().as_default() as graph:
    fed = tf.compat.v1.placeholder(tf.float32)
    rounded = tf.floor(fed, name="rounded")
session = tf.compat.v1.Session(graph=graph)


def run_others():
    tf.cos(rows)
    compiled(rows, weights).numpy()
    session.run(rounded, {fed: 1.5})
    with contextlib.suppress(tf.errors.InvalidArgumentError):
        tf.add(rows, weights)


def read_operators(folder):
    """A kernel's event is named NODE:TYPE, and one of XLA's has its instruction as a property."""
    (path,) = Path(folder).rglob("*.xplane.pb")
    for plane in xplane_pb2.XSpace.FromString(path.read_bytes()).planes:
        for event in (event for line in plane.lines for event in line.events):
            name = plane.event_metadata[event.metadata_id].name
            node, _, kind = name.partition(":")
            if any(plane.stat_metadata[stat.metadata_id].name == "hlo_op" for stat in event.stats):
                yield "xla", name, event.duration_ps // 1000
            elif node == "EagerLocalExecute":
                yield "eager", kind.strip(), event.duration_ps // 1000
            elif kind.isidentifier() and " " not in node:
                yield kind, node, event.duration_ps // 1000


serve(rows, weights)
run_others()
with tempfile.TemporaryDirectory() as folder:
    wait("ready")
    tf.profiler.experimental.start(folder, tf.profiler.experimental.ProfilerOptions(host_tracer_level=3))
    kept = [serve(rows, weights) for _ in range(RUNS)]
    run_others()
    tf.profiler.experimental.stop()
    finish(read_operators(folder), version=tf.__version__)
wait("done")
