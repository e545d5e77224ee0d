"""MNIST, for `inspect`, `convert` and the like."""

from __future__ import annotations

from collections.abc import Callable

from feedline._formats.mnist.source import MAGIC, is_labels_name, split_of
from feedline._io.split_files import splits_in
from feedline._protocols.adapter import ReadOptions, Sample
from feedline._protocols.classification_formats import SplitAdapter


class MnistAdapter(SplitAdapter):
    title, split_of = "MNIST", split_of

    @classmethod
    def claims(cls, sample: Sample) -> bool:
        return sample.head[:4] in MAGIC.values()

    @classmethod
    def claims_folder(cls, folder: str, sample: Callable[[str], Sample]) -> object:
        return splits_in(folder, split_of)

    @classmethod
    def data_files(cls, paths: list[str], options: ReadOptions, *, damaged: bool) -> list[str]:
        """A glob gives the labels files too, which are read with their images."""
        return [path for path in paths if not is_labels_name(path)] or paths
