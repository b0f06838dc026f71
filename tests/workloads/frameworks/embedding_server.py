"""Embeds a sentence with MiniLM, 3,000 times. It prints its pid, and goes on in the background."""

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
answers = []


def embed(tokens):
    (hidden,) = session.run(None, {"input_ids": tokens, "attention_mask": tokens, "token_type_ids": 0 * tokens})
    return hidden[0, 0]  # a view, which keeps the whole tensor


os.write(tell, b"!")
for _ in range(3000):
    answers.append(embed(tokens))
    time.sleep(0.02)
