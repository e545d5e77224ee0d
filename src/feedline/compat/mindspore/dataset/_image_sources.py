"""MNIST, CIFAR and folders of images."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import feedline as fl
from feedline._internal import CifarSource, ImageFolders, MnistSource, choice, function, whole
from feedline.compat.mindspore._failures import PipelineError, running
from feedline.compat.mindspore.dataset._base import MappableDataset
from feedline.compat.mindspore.dataset._converted import converted
from feedline.compat.mindspore.dataset._values import as_bytes
from feedline.compat.mindspore.dataset.samplers import select_sampler
from feedline.errors import printable

Folder = str | os.PathLike[str]
_as_int32, _as_uint32 = (operator.methodcaller("astype", kind) for kind in (np.int32, np.uint32))


def _existing(folder: Folder) -> str:
    if not os.path.isdir(path := os.path.expanduser(folder)):
        raise ValueError(f"dataset_dir must be a folder, and {printable(path)} is not")
    return path


class _PublishedDataset(MappableDataset):
    """A folder of files whose names tell "train" from "test"."""

    _names: Sequence[str] = ("image", "label")

    def __init__(
        self,
        dataset_dir: Folder,
        usage: str | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
    ) -> None:
        self.dataset_dir = _existing(dataset_dir)
        self.usage = "all" if usage is None else choice("usage", usage, ("train", "test", "all"))
        chosen = select_sampler(num_samples, sampler, shuffle, num_shards, shard_id, PipelineError)
        with running():
            super().__init__(self._read(), self._names, chosen)

    def _read(self) -> fl.Dataset:
        raise NotImplementedError


class MnistDataset(_PublishedDataset):
    """`image` (uint8, 28 x 28 x 1) and `label` (uint32), from idx files."""

    def _read(self) -> fl.Dataset:
        with_channel = operator.itemgetter((..., None))
        return converted(MnistSource(self.dataset_dir, self.usage), {"image": with_channel, "label": _as_uint32})


class FashionMnistDataset(MnistDataset):
    """Fashion-MNIST, which has MNIST's layout."""


class KMnistDataset(MnistDataset):
    """Kuzushiji-MNIST, which has MNIST's layout."""


class Cifar10Dataset(_PublishedDataset):
    """`image` (uint8, 32 x 32 x 3) and `label` (uint32), from the binary version."""

    def _read(self) -> fl.Dataset:
        return _cifar(self, "CIFAR-10")


class Cifar100Dataset(_PublishedDataset):
    """`image` (uint8, 32 x 32 x 3), `coarse_label` and `fine_label` (uint32), from the binary version."""

    _names = ("image", "coarse_label", "fine_label")

    def _read(self) -> fl.Dataset:
        return _cifar(self, "CIFAR-100").rename(label="fine_label")


def _cifar(dataset: _PublishedDataset, title: str) -> fl.Dataset:
    source = CifarSource(dataset.dataset_dir, dataset.usage)
    if source.variant.title != title:
        raise PipelineError(f"{dataset.dataset_dir} holds {source.variant.title}, not {title}")
    return converted(source, {"image": np.asarray, **dict.fromkeys(source.variant.labels, _as_uint32)})


class _Folders(ImageFolders):
    def __init__(
        self,
        folder: str,
        extensions: Sequence[str],
        numbering: Mapping[str, int] | None,
        decrypt: Callable[[str], bytes] | None,
    ) -> None:
        self._extensions, self._decrypt, self.runs_user_code = extensions, decrypt, decrypt is not None
        super().__init__(folder, numbering=numbering)

    def accepts(self, file: str) -> bool:
        return not self._extensions or os.path.splitext(file)[1] in self._extensions

    def value(self, content: bytes, path: str) -> bytes:
        return content if self._decrypt is None else bytes(self._decrypt(path))


class ImageFolderDataset(MappableDataset):
    """`image` (a file's bytes, or with `decode` its RGB pixels) and `label` (int32), from a folder for each class."""

    def __init__(
        self,
        dataset_dir: Folder,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        extensions: Sequence[str] | None = None,
        class_indexing: Mapping[str, int] | None = None,
        decode: bool = False,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
        decrypt: Callable[[str], bytes] | None = None,
    ) -> None:
        self.dataset_dir, self.decode = _existing(dataset_dir), decode
        if isinstance(extensions, str) or not isinstance(class_indexing, Mapping | None):
            raise TypeError("extensions must be a list such as ['.jpg'], and class_indexing a dict from name to label")
        numbering = {name: whole("a label", label, None) for name, label in (class_indexing or {}).items()}
        chosen = select_sampler(num_samples, sampler, shuffle, num_shards, shard_id, PipelineError)
        decrypt = None if decrypt is None else function("decrypt", decrypt)
        with running():
            source = _Folders(self.dataset_dir, tuple(extensions or ()), numbering or None, decrypt)
        self.class_indexing = numbering or source.numbering
        conversions: dict[str, Any] = {"image": np.asarray if decode else as_bytes, "label": _as_int32}
        super().__init__(converted(source, conversions), list(conversions), chosen)

    def _build(self) -> fl.Dataset:
        # After the sampler, so that one which looks at labels reads no image.
        rows = super()._build()
        return rows.transform("image", fl.image.Decode()) if self.decode else rows

    def num_classes(self) -> int:
        return len(self.class_indexing)

    def get_class_indexing(self) -> dict[str, int]:
        return dict(self.class_indexing)
