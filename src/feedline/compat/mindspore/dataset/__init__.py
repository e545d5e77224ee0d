"""`mindspore.dataset`."""

from feedline.compat.mindspore._failures import missing_from
from feedline.compat.mindspore.dataset import config, engine, samplers, text, transforms, vision
from feedline.compat.mindspore.dataset._base import (
    BatchDataset,
    Dataset,
    MapDataset,
    MappableDataset,
    RepeatDataset,
    zip,
)
from feedline.compat.mindspore.dataset._batching import BatchInfo
from feedline.compat.mindspore.dataset._file_sources import CSVDataset, TextFileDataset, TFRecordDataset
from feedline.compat.mindspore.dataset._image_sources import (
    Cifar10Dataset,
    Cifar100Dataset,
    FashionMnistDataset,
    ImageFolderDataset,
    KMnistDataset,
    MnistDataset,
)
from feedline.compat.mindspore.dataset._map_options import DatasetCache, DSCallback
from feedline.compat.mindspore.dataset._mind_dataset import MindDataset
from feedline.compat.mindspore.dataset._operation import Implementation
from feedline.compat.mindspore.dataset._schema import Schema
from feedline.compat.mindspore.dataset._user_sources import GeneratorDataset, NumpySlicesDataset, PaddedDataset
from feedline.compat.mindspore.dataset.config import ErrorSamplesMode
from feedline.compat.mindspore.dataset.samplers import *  # noqa: F403

__all__ = [
    "BatchDataset",
    "BatchInfo",
    "CSVDataset",
    "Cifar10Dataset",
    "Cifar100Dataset",
    "DSCallback",
    "Dataset",
    "DatasetCache",
    "ErrorSamplesMode",
    "FashionMnistDataset",
    "GeneratorDataset",
    "ImageFolderDataset",
    "Implementation",
    "KMnistDataset",
    "MapDataset",
    "MappableDataset",
    "MindDataset",
    "MnistDataset",
    "NumpySlicesDataset",
    "PaddedDataset",
    "RepeatDataset",
    "Schema",
    "TFRecordDataset",
    "TextFileDataset",
    "config",
    "engine",
    "text",
    "transforms",
    "vision",
    "zip",
]
__all__ += samplers.__all__
__getattr__ = missing_from("mindspore.dataset")
