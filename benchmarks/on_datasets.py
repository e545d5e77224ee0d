"""Hugging Face datasets, offline, in the Arrow format, which is its quickest."""

import os

os.environ["HF_HUB_OFFLINE"] = os.environ["HF_DATASETS_OFFLINE"] = "1"

import datasets
import numpy as np

datasets.disable_progress_bars()


class Padded:
    """Each pass calls `epoch` for its dataset, as a new order is a new dataset."""

    def __init__(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        for table in self.epoch().with_format("arrow").iter(64):
            ids = table["ids"].combine_chunks()
            lengths = np.diff(ids.offsets)
            batch = np.zeros((len(ids), lengths.max()), np.int64)
            batch[np.arange(lengths.max()) < lengths[:, None]] = ids.flatten()
            yield {"ids": batch}


def converted_pages(job):
    """A plain, memory-mapped copy, whose making is not timed: an easier job than feedline's."""
    return datasets.Dataset.from_parquet(job.files("pages-*"), cache_dir=job.output("cache"))


def parquet_shuffled(job):
    pages = converted_pages(job)
    return Padded(lambda: pages.shuffle(keep_in_memory=True))


def parquet_rank(job):
    pages = converted_pages(job)
    return Padded(lambda: pages.shuffle(keep_in_memory=True).shard(8, 0, keep_in_memory=True))


def zstd(job):
    """Streaming, so that it too decompresses and parses in each epoch."""
    features = datasets.Features({"ids": datasets.List(datasets.Value("int64"))})
    lines = datasets.Dataset.from_json(
        job.files("lines-*"), features=features, cache_dir=job.output("cache"), streaming=True
    )
    return Padded(lambda: lines)
