"""A native source whose columns are put into MindSpore's forms as they are read, on the threads that read them."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

import feedline as fl
from feedline._internal import Column, MappedTable, State, has_absent, no_such_column, row_by_row_on_error
from feedline._internal import nodes as n
from feedline.ext import Block, BlockSizer, Chunk, ScanSource, Source, Table, TableSource

Conversions = Mapping[str, Callable[[Column], Column]]


def converted(source: Source, conversions: Conversions) -> fl.Dataset:
    """Just these columns, each through its function. Every row must have them all."""
    return fl.Dataset(n.Read(_Converted(source, conversions)))


class _Converted(TableSource, ScanSource):
    def __init__(self, source: Source, conversions: Conversions) -> None:
        self._source, self._conversions = source, conversions
        self.name, self.runs_user_code = source.name, source.runs_user_code
        self.paths, self.classes = source.paths, source.classes

    def describe(self) -> str:
        return self._source.describe()

    def options(self) -> str:
        return f"{self._source.options()}, as MindSpore's {list(self._conversions)}"

    def folder_files(self) -> Iterable[str]:
        return self._source.folder_files()

    def fingerprints(self) -> list[tuple[str, str]]:
        return self._source.fingerprints()

    def digests(self) -> list[tuple[str, str]]:
        return self._source.digests()

    def project(self, columns: Sequence[str]) -> Source:
        if not set(columns) < set(self._conversions):
            return self
        return _Converted(self._source.project(columns), {name: self._conversions[name] for name in columns})

    @property
    def seekable(self) -> bool:
        return self._source.seekable

    @property
    def has_spans(self) -> bool:
        return self._source.has_spans

    @property
    def scannable(self) -> bool:
        return self._source.scannable

    def count(self) -> int | None:
        return self._source.count()

    def slow_to_scan(self, part: int) -> bool:
        return isinstance(self._source, ScanSource) and self._source.slow_to_scan(part)

    def open_table(self) -> Table:
        assert isinstance(self._source, TableSource)
        return MappedTable(self._source.open_table(), lambda blocks: iter(self._load(lambda: list(blocks))))

    def scan(self, part: int, cursor: State, sizer: BlockSizer) -> Iterator[Chunk]:
        assert isinstance(self._source, ScanSource)
        for chunk in self._source.scan(part, cursor, sizer):
            yield dataclasses.replace(chunk, load=partial(self._load, chunk.load))

    def _load(self, load: Callable[[], list[Block]]) -> list[Block]:
        return [piece for block in load() for piece in row_by_row_on_error(self._convert, block)]

    def _convert(self, block: Block) -> Block:
        columns: dict[str, Column] = {}
        for name, convert in self._conversions.items():
            if name not in block.columns or has_absent(block.columns[name]):
                raise fl.SchemaError(no_such_column(name, ()), "choose columns that every record has")
            columns[name] = convert(block.columns[name])
        return block.with_columns(columns)
