"""Train a tiny click model with EmbeddingBag on a log in Parquet files.

    torchrun --nproc-per-node 2 examples/clicks.py build/clicks

Kill it at any moment, and run it again with any number of processes, or with plain `python`.
docs/recipes/clicks.md explains it.
"""

import numpy as np
import torch
from torch import nn
from training_loop import RANK, make_once, report, start, train

import feedline as fl

BUCKETS = 4096


def pipeline(files, batch_size):
    log = fl.read_parquet(files).with_columns(
        item=fl.col("item").hash_bucket(BUCKETS),
        history=fl.col("history")[-20:].hash_bucket(BUCKETS),
        dense=fl.stack(fl.col("price").log1p(), fl.col("history").length().log1p()).cast("float32"),
        clicked=fl.col("clicked").cast("float32"),
    )
    training, held_out = log.split([0.9, 0.1], by="user")
    training = training.shuffle(seed=0).batch(batch_size, ragged="history").to_torch()
    return training, held_out.batch(1024, ragged="history").to_torch(distributed=False)


class ClickModel(nn.Module):
    def __init__(self, width=16):
        super().__init__()
        self.item = nn.Embedding(BUCKETS, width)
        self.history = nn.EmbeddingBag(BUCKETS, width, mode="mean", include_last_offset=True)
        self.dense = nn.Linear(2, 1)
        for table in self.item, self.history:
            nn.init.normal_(table.weight, std=0.1)

    def forward(self, batch):
        taste = self.history(batch["history"].values, batch["history"].offsets)
        return (taste * self.item(batch["item"])).sum(1) + self.dense(batch["dense"])[:, 0]


def loss_of(model, batch):
    return nn.functional.binary_cross_entropy_with_logits(model(batch), batch["clicked"])


@torch.inference_mode()
def evaluate(model, batches):
    scores, clicked = map(torch.cat, zip(*((model(batch), batch["clicked"]) for batch in batches)))
    loss = nn.functional.binary_cross_entropy_with_logits(scores, clicked)
    baseline = nn.functional.binary_cross_entropy(clicked.mean().expand_as(clicked), clicked)
    report(f"Loss on held-out users: {loss:.3f}, against {baseline:.3f} for always guessing the click rate")


def make_log(folder, rows=20_000, users=500):
    """Each user likes one kind of item, has looked at such items before, and prefers low prices."""
    rng = np.random.default_rng(0)
    items = np.array([[f"{kind}-{number}" for number in range(25)] for kind in ("book", "game", "shoe", "tool")])
    user, kind, price = rng.integers(users, size=rows), rng.integers(4, size=rows), rng.lognormal(2, 1, rows)
    liked = rng.integers(4, size=users)[user]
    score = np.where(kind == liked, 4, -1) - np.log1p(price)
    log = {
        "id": np.arange(rows),
        "user": user,
        "item": items[kind, rng.integers(25, size=rows)].tolist(),
        "price": price,
        "history": [items[each, rng.integers(25, size=rng.integers(30))].tolist() for each in liked],
        "clicked": rng.logistic(size=rows) < score,
    }
    fl.from_arrays(log).write_parquet(folder / "log.parquet", shards=4)


def main():
    args = start(__doc__, data="a pattern of Parquet files with user, item, price, history and clicked", batch_size=192)
    files = args.data or make_once(args.folder / "data", make_log) / "*.parquet"
    training, held_out = pipeline(files, args.rank_batch_size)
    model = ClickModel()
    train(model, loss_of, training, args, learning_rate=0.03)
    if RANK == 0:
        evaluate(model.eval(), held_out)


if __name__ == "__main__":
    main()
