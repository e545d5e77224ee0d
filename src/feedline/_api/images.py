"""Datasets of labelled images."""

from __future__ import annotations

import os
from collections.abc import Sequence

from feedline import _arguments as arguments
from feedline._api.dataset import Dataset
from feedline._formats.cifar.source import CifarSource
from feedline._formats.folders.source import ImageFolders
from feedline._formats.mnist.source import MnistSource
from feedline._plan.nodes import Read

_SPLITS = ("train", "test")


def read_image_folder(folder: str | os.PathLike[str], *, classes: Sequence[str] | None = None) -> Dataset:
    """A row for each image under the subfolders of `folder`: its `image` (the file's bytes) and its `label` (int64).

    Each subfolder is a class. `ds.classes` holds their names in sorted order, or `classes` if that is given, and a
    label is a position in it. Rows come in the order of their paths, nested folders included. An image is known by its
    suffix, or failing that by its first bytes; other files and dot files are passed over. Without `classes`, an image
    that lies directly in `folder` is an error. `fl.image.Decode` makes pixels of a row.
    """
    return Dataset(Read(ImageFolders(folder).labelled_by(classes)))


def read_mnist(path: str | os.PathLike[str], split: str = "train") -> Dataset:
    """MNIST, or a set in its format such as Fashion-MNIST: `image` (uint8[28,28]) and `label` (int64).

    `path` is the folder of the idx files, of which `split` chooses "train" or "test"; or it is an images file, which
    is read with the labels file beside it. The dataset seeks, so gzipped images are held in memory once read.
    """
    return Dataset(Read(MnistSource(path, arguments.choice("split", split, _SPLITS))))


def read_cifar(path: str | os.PathLike[str], split: str = "train") -> Dataset:
    """The binary version of CIFAR-10 or CIFAR-100: `image` (uint8[32,32,3]) and `label` (int64).

    `path` is the folder of the .bin files, of which `split` chooses "train" or "test"; or it is one such file.
    CIFAR-100 also has `coarse_label`. `ds.classes` names the labels, if the file of names lies beside the data.
    """
    return Dataset(Read(CifarSource(path, arguments.choice("split", split, _SPLITS))))
