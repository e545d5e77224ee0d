"""Train a MindSpore network on batches that feedline reads, shuffles and stacks. It needs MindSpore installed."""

import tempfile
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import nn
from mindspore.dataset import GeneratorDataset

import feedline as fl


def write_points(path):
    """Points in eight dimensions, labelled by the side of a plane that they lie on."""
    points = np.random.default_rng(0).standard_normal((2048, 8), np.float32)
    return fl.from_arrays({"point": points, "side": (points.sum(axis=1) > 0).astype(np.int32)}).write_mindrecord(path)


def for_mindspore(batches, columns):
    """MindSpore calls the generator function once an epoch, and each pass over `batches` has a new order."""
    return GeneratorDataset(lambda: (tuple(batch[name] for name in columns) for batch in batches), columns)


def train(dataset, epochs=3):
    ms.set_seed(0)
    network, loss_of = nn.Dense(8, 2), nn.CrossEntropyLoss()
    optimizer = nn.SGD(network.trainable_params(), learning_rate=0.5)
    step = ms.value_and_grad(lambda points, sides: loss_of(network(points), sides), None, optimizer.parameters)
    batches = dataset.create_tuple_iterator(num_epochs=epochs)
    for epoch in range(1, epochs + 1):
        losses = []
        for points, sides in batches:
            loss, gradients = step(points, sides)
            optimizer(gradients)
            losses.append(float(loss))
        print(f"Epoch {epoch}: {len(losses)} steps, loss {np.mean(losses):.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        files = write_points(Path(folder) / "points.mindrecord")
        train(for_mindspore(fl.read_mindrecord(files).shuffle(seed=0).batch(128), ["point", "side"]))
