"""CIFAR, for `inspect`, `convert` and the like."""

from __future__ import annotations

import os
from collections.abc import Callable

from feedline._core import framing
from feedline._formats.cifar.source import VARIANTS, is_pickle, split_of
from feedline._io.files import File
from feedline._io.split_files import splits_in
from feedline._protocols.adapter import Sample
from feedline._protocols.classification_formats import SplitAdapter


class CifarAdapter(SplitAdapter):
    title, split_of = "CIFAR", split_of

    @classmethod
    def claims(cls, sample: Sample) -> bool:
        """The Python version, a pickle, is claimed so that the reader can say what to download instead."""
        if framing.stated_length(sample.head[:12]) is not None:  # A TFRecord file that is named "train", say.
            return False
        with File(sample.path) as file:
            named = split_of(os.path.basename(sample.path))
            return bool(named and is_pickle(file.read_at(0, 4))) or any(each.evidence(file) > 2 for each in VARIANTS)

    @classmethod
    def claims_folder(cls, folder: str, sample: Callable[[str], Sample]) -> bool:
        return any(cls.claims(sample(path)) for path in splits_in(folder, split_of))
