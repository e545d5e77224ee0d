"""`mindspore.dataset`."""

from feedline.compat.mindspore._failures import missing_from
from feedline.compat.mindspore.dataset import config
from feedline.compat.mindspore.dataset._base import Dataset, zip
from feedline.compat.mindspore.dataset._batching import BatchInfo
from feedline.compat.mindspore.dataset._sampling import Shuffle
from feedline.compat.mindspore.dataset._user_sources import GeneratorDataset, NumpySlicesDataset, PaddedDataset
from feedline.compat.mindspore.dataset.samplers import (
    DistributedSampler,
    PKSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    SubsetSampler,
    WeightedRandomSampler,
)

__all__ = [
    "BatchInfo",
    "Dataset",
    "DistributedSampler",
    "GeneratorDataset",
    "NumpySlicesDataset",
    "PKSampler",
    "PaddedDataset",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "Shuffle",
    "SubsetRandomSampler",
    "SubsetSampler",
    "WeightedRandomSampler",
    "config",
    "zip",
]
__getattr__ = missing_from("mindspore.dataset")
