"""The CPU time that it takes to hand one batch to real TensorFlow, beyond that of making it."""

import time

import numpy as np
import tensorflow as tf

import feedline as fl

BATCHES, SIZE = 2000, 256


def microseconds(read) -> float:
    read()
    times = []
    for _ in range(3):
        start = time.process_time()
        read()
        times.append(time.process_time() - start)
    return min(times) / BATCHES * 1e6


def loop(dataset) -> None:
    for _ in dataset:
        pass


def as_keras_does(dataset) -> None:
    rows = iter(dataset)
    while (optional := rows.get_next_as_optional()).has_value():
        optional.get_value()


@tf.function
def in_graph(dataset):
    return dataset.reduce(0, lambda count, _: count + 1)


def main() -> None:
    rows = BATCHES * SIZE
    numbers = {"x": np.ones((rows, 13), np.float32), "ids": np.ones((rows, 26), np.int32), "y": np.ones(rows, np.int64)}
    for name, columns in ("numbers", numbers), ("with text", numbers | {"text": np.array([b"word"] * rows, object)}):
        batches = fl.from_arrays(columns).batch(SIZE)
        making, dataset = microseconds(lambda batches=batches: loop(batches)), batches.to_tensorflow(label="y")
        for way, read in ("eager loop", loop), ("as Keras reads", as_keras_does), ("in a graph", in_graph):
            cost = microseconds(lambda read=read, dataset=dataset: read(dataset)) - making
            print(f"{name:10} {way:15} {cost:6.0f} us a batch")


if __name__ == "__main__":
    main()
