"""A small Keras model that answers 50 requests a second, half of them eagerly, for timing an attach."""

import time

import tensorflow as tf

model = tf.keras.Sequential([tf.keras.layers.Dense(64, activation="relu"), tf.keras.layers.Dense(10)])
batch = tf.ones((8, 32))
model(batch)
graph = tf.function(model)
graph(batch)
print("ready", flush=True)
while True:
    for answer in model, graph:
        answer(batch)
        time.sleep(0.02)
