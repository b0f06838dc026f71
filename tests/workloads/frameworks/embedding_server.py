"""Embeds a sentence with MiniLM, for ten minutes. It prints its pid, and goes on in the background."""

import os
import sys
import time

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
ready, tell = os.pipe()
if child := os.fork():
    os.close(tell)
    print(child)
    sys.exit(0 if os.read(ready, 1) else 1)
os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(sys.argv[1])
session = onnxruntime.InferenceSession(model, options)
tokens = np.ones((1, 128), np.int64)
os.write(tell, b"!")
end = time.monotonic() + 600
while time.monotonic() < end:
    session.run(None, {"input_ids": tokens, "attention_mask": tokens, "token_type_ids": 0 * tokens})
    time.sleep(0.02)
