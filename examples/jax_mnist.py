"""Train a linear classifier on MNIST with JAX. Batches are NumPy arrays, which a jitted function takes as they are."""

import argparse

import jax
import jax.numpy as jnp

import feedline as fl


def scores(weights, images):
    return images.reshape(len(images), -1) / 255 @ weights


@jax.jit
def learn(weights, batch):
    def loss(weights):
        return -(jax.nn.log_softmax(scores(weights, batch["image"])) * jax.nn.one_hot(batch["label"], 10)).sum(1).mean()

    return weights - 0.1 * jax.grad(loss)(weights)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="the folder of MNIST's idx files")
    parser.add_argument("--split", default="train")
    args = parser.parse_args()

    train, test = fl.read_mnist(args.folder, args.split).split([0.8, 0.2], seed=0)
    # Batches of one size, so that `learn` is compiled once. `to_jax` checks that numbers fit JAX's 32 bits.
    batches = train.shuffle(seed=0).batch(64, drop_remainder=True).to_jax().prefetch()
    weights = jnp.zeros((train[0]["image"].size, 10))
    for epoch in range(1, 4):
        for batch in batches:
            weights = learn(weights, batch)
        right = sum(int((scores(weights, each["image"]).argmax(1) == each["label"]).sum()) for each in test.batch(1000))
        print(f"Epoch {epoch}: accuracy {right / len(test):.1%}")


if __name__ == "__main__":
    main()
