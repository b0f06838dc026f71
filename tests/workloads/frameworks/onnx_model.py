"""Two layers under ONNX Runtime's profiler. One more run fails inside an operator. Every output is kept."""

import contextlib
import json
import tempfile

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from serving import ROWS, RUNS, WIDTH, finish, wait

nodes = [
    helper.make_node("Gather", ["table", "rows"], ["a"], "lookup"),
    helper.make_node("MatMul", ["a", "weights"], ["b"], "/encoder/layer.0/a name too long to lie in its string"),
    helper.make_node("Tanh", ["b"], ["c"], "squash"),
    helper.make_node("MatMul", ["c", "weights"], ["d"], "second"),
    helper.make_node("Softmax", ["d"], ["out"], "scores"),
]
constants = [numpy_helper.from_array(np.eye(WIDTH, dtype=np.float32), name) for name in ("table", "weights")]
inputs = [helper.make_tensor_value_info("rows", TensorProto.INT64, [ROWS])]
outputs = [helper.make_tensor_value_info("out", TensorProto.FLOAT, [ROWS, WIDTH])]
graph = helper.make_graph(nodes, "layers", inputs, outputs, constants)
model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])

with tempfile.TemporaryDirectory() as folder:
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    rows = np.zeros(ROWS, np.int64)
    wait("ready")
    kept = [session.run(None, {"rows": rows}) for _ in range(RUNS)]
    with contextlib.suppress(onnxruntime.capi.onnxruntime_pybind11_state.InvalidArgument):
        session.run(None, {"rows": rows + WIDTH})
    with open(session.end_profiling()) as file:
        events = [event for event in json.load(file) if event["name"].endswith("_kernel_time")]
finish(
    ((each["args"]["op_name"], each["name"].removesuffix("_kernel_time"), each["dur"] * 1000) for each in events),
    version=onnxruntime.__version__,
)
wait("done")
