"""Tar shards, for `inspect`, `convert` and the like."""

from __future__ import annotations

from feedline._core import tar
from feedline._formats.webdataset.source import SUFFIXES, without_companions
from feedline._protocols.adapter import FormatAdapter, ReadOptions, Sample


class WebDatasetAdapter(FormatAdapter):
    title, suffixes = "WebDataset", SUFFIXES

    @classmethod
    def claims(cls, sample: Sample) -> bool:
        """The name counts too, so that the reader says what is wrong with a damaged shard."""
        return sample.suffix in cls.suffixes or (bool(sample.head) and not tar.find_header(sample.head))

    @classmethod
    def data_files(cls, paths: list[str], options: ReadOptions, *, damaged: bool) -> list[str]:
        return list(without_companions(paths))
