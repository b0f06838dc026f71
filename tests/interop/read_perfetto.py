"""Reads a trace with Perfetto's own message classes, and prints its slices, counters and samples as JSON.

It keeps the rules that Perfetto's importer needs: a track or an interned id is defined before its use, and
on each track, once sorted by time, an end closes the latest open slice.
"""

import collections
import json
import sys
from pathlib import Path

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import CounterDescriptor, Trace, TracePacket, TrackEvent


def load(path):
    trace = Trace.FromString(Path(path).read_bytes())
    size = trace.ByteSize()
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == size, "a field is not Perfetto's, or has another type there"
    assert trace.packet[0].sequence_flags == TracePacket.SEQ_INCREMENTAL_STATE_CLEARED
    assert {packet.sequence_flags for packet in trace.packet[1:]} == {TracePacket.SEQ_NEEDS_INCREMENTAL_STATE}
    assert {packet.trusted_packet_sequence_id for packet in trace.packet} == {1}
    return trace.packet


def describe_track(track, tracks):
    parent = tracks[track.parent_uuid] if track.parent_uuid else {}
    if track.HasField("thread"):
        return {"pid": track.thread.pid, "tid": track.thread.tid, "thread": track.thread.thread_name}
    if track.HasField("process"):
        return {"pid": track.process.pid, "process": track.process.process_name}
    return parent | {"track": track.name, "bytes": track.counter.unit == CounterDescriptor.UNIT_SIZE_BYTES}


def stack_of(sample, interned):
    frames = [interned["frames"][number] for number in interned["callstacks"][sample.callstack_iid].frame_ids]
    for frame in frames:
        assert all(
            interned["mapping_paths"][part].str for part in interned["mappings"][frame.mapping_id].path_string_ids
        )
    return [interned["function_names"][frame.function_name_id].str.decode() for frame in frames]


def arguments_of(event, interned):
    names = interned["debug_annotation_names"]
    return {names[note.name_iid].name: getattr(note, note.WhichOneof("value")) for note in event.debug_annotations}


def pair(edges, tracks):
    open_slices = collections.defaultdict(list)
    for time, track, begin in sorted(edges, key=lambda edge: edge[0]):
        if begin:
            open_slices[track].append(begin | {"begin": time, "depth": len(open_slices[track])})
        else:
            opened = open_slices[track].pop()
            yield tracks[track] | opened | {"duration": time - opened["begin"]}
    assert not any(open_slices.values())


def read(path):
    tracks, interned, edges, counters, samples = {}, collections.defaultdict(dict), [], [], []
    for packet in load(path):
        for field, entries in packet.interned_data.ListFields():
            for entry in entries:
                assert entry.iid and entry.iid not in interned[field.name]
                interned[field.name][entry.iid] = entry
        if packet.HasField("track_descriptor"):
            tracks[packet.track_descriptor.uuid] = describe_track(packet.track_descriptor, tracks)
        elif packet.HasField("perf_sample"):
            samples.append({"tid": packet.perf_sample.tid, "stack": stack_of(packet.perf_sample, interned)})
        elif packet.HasField("track_event"):
            event = packet.track_event
            assert packet.HasField("timestamp") and event.track_uuid in tracks
            if event.type == TrackEvent.TYPE_COUNTER:
                assert tracks[event.track_uuid]["bytes"] and event.HasField("counter_value")
                counters.append(tracks[event.track_uuid] | {"time": packet.timestamp, "value": event.counter_value})
            elif event.type == TrackEvent.TYPE_SLICE_BEGIN:
                name = interned["event_names"][event.name_iid].name
                edges.append((packet.timestamp, event.track_uuid, {"name": name} | arguments_of(event, interned)))
            else:
                assert event.type == TrackEvent.TYPE_SLICE_END
                edges.append((packet.timestamp, event.track_uuid, None))
    return {"slices": list(pair(edges, tracks)), "counters": counters, "samples": samples}


if __name__ == "__main__":
    json.dump(read(sys.argv[1]), sys.stdout)
