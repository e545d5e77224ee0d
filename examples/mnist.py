"""Train a small network on MNIST or Fashion-MNIST, in NumPy, and print its accuracy on images that it never saw.

The folder holds the idx files, plain or gzipped. If it has only one split, a fifth of that is held out for testing.
"""

import argparse
import sys

import numpy as np

import feedline as fl

HIDDEN, CLASSES, BATCH, LEARNING_RATE = 128, 10, 64, 0.2


class Network:
    """One hidden layer, trained by gradient descent on the cross-entropy."""

    def __init__(self, pixels):
        rng = np.random.default_rng(0)
        self.first = rng.standard_normal((pixels, HIDDEN), np.float32) * (2 / pixels) ** 0.5
        self.second = rng.standard_normal((HIDDEN, CLASSES), np.float32) * (2 / HIDDEN) ** 0.5

    def layers(self, images):
        inputs = images.reshape(len(images), -1) / np.float32(255)
        hidden = np.maximum(inputs @ self.first, 0)
        return inputs, hidden, hidden @ self.second

    def predict(self, images):
        return self.layers(images)[-1].argmax(axis=1)

    def learn(self, images, labels):
        inputs, hidden, scores = self.layers(images)
        errors = np.exp(scores - scores.max(axis=1, keepdims=True))
        errors /= errors.sum(axis=1, keepdims=True)
        errors[np.arange(len(labels)), labels] -= 1
        errors *= LEARNING_RATE / BATCH
        self.first -= inputs.T @ (errors @ self.second.T * (hidden > 0))
        self.second -= hidden.T @ errors


def train_and_test(folder):
    splits, missing = [], []
    for split in "train", "test":
        try:
            splits.append(fl.read_mnist(folder, split))
        except FileNotFoundError as error:
            missing.append(error)
    if not splits:
        raise missing[0]
    if missing:
        print(f"Holding out a fifth of the one split that is there ({missing[0]})")
        return splits[0].split([0.8, 0.2], seed=0)
    return splits


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="the folder of files such as train-images-idx3-ubyte.gz")
    parser.add_argument("--epochs", type=int, default=5, help="passes over the data (default: %(default)s)")
    args = parser.parse_args()

    train, test = train_and_test(args.folder)
    print(f"Training on {len(train):,} images, testing on {len(test):,}")
    network, batches = Network(train[0]["image"].size), train.shuffle(seed=0).batch(BATCH)
    for epoch in range(1, args.epochs + 1):
        for batch in batches:  # Each pass has a new order.
            network.learn(batch["image"], batch["label"])
        right = sum((network.predict(batch["image"]) == batch["label"]).sum() for batch in test.batch(1000))
        print(f"Epoch {epoch}: accuracy {right / len(test):.1%}")


if __name__ == "__main__":
    try:
        main()
    except (fl.FeedlineError, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
