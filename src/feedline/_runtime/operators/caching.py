"""Keeping the rows of one pass for all later ones."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Generator
from typing import TYPE_CHECKING

from feedline._columns.block import Block, drain_blocks
from feedline._columns.row_ids import without_checksums
from feedline._formats.memory.source import BlockTable
from feedline._plan import nodes as n
from feedline._protocols.table import Table
from feedline._runtime.cache_labels import cache_label, holds_rows_of
from feedline._runtime.stream import LOOKAHEAD, Context, OpenPlan, Stream
from feedline._runtime.tables import among_error_rows
from feedline.errors import FeedlineError

if TYPE_CHECKING:
    from feedline._io.transaction import Transaction

# Longer values are kept as objects, or every pass would have to make them again.
_SHORT_TEXT = 32


def find(node: n.Cache) -> bool:
    """Whether the rows are at hand. A cache file made from another plan or other data is passed over."""
    from feedline._formats.cache_file.file import CacheFileTable

    if node.path is not None and not os.path.exists(node.path):
        node.kept.table = None
    elif node.path is not None and not (isinstance(kept := node.kept.table, CacheFileTable) and not kept.stale):
        table = CacheFileTable(node.path)
        node.kept.table = table if holds_rows_of(table.label, node) else None
    return node.kept.table is not None


def _open_input(node: n.Cache, context: Context, open_plan: OpenPlan) -> Stream:
    return open_plan(node.input, dataclasses.replace(context.at_epoch(0), cursors=node.kept.cursors), None)


def fill(node: n.Cache, context: Context, open_plan: OpenPlan) -> Stream:
    """Pass the input on, and keep its rows if it gets to its end without an error row."""
    with contextlib.closing(_Filling(node)) as filling:
        yield from filling.passing(_open_input(node, context, open_plan))


def table(node: n.Cache, context: Context, open_plan: OpenPlan) -> Table:
    if find(node) and node.kept.table is not None:
        return node.kept.table
    stream = _open_input(node, context.with_batch_hint(LOOKAHEAD), open_plan)
    # Where error rows keep the rows from being kept, the repetitions of a pass still share them.
    return context.scope.shared((node.kept, context.skips_errors), lambda: _fill_at_once(node, stream, context))


def _fill_at_once(node: n.Cache, stream: Stream, context: Context) -> Table:
    """The rows by position. An error is raised now, unless it will be skipped: then the table serves one pass."""
    filling = _Filling(node)
    try:
        with contextlib.closing(filling.passing(stream)) as blocks:
            for block in blocks:
                if block.error is not None and not len(block):
                    context.report(block.error)
                elif block.error is not None and not context.skips_errors:
                    raise block.error
                elif block.error is not None:
                    block.error.__traceback__ = None  # Its frames would keep their blocks alive.
    except BaseException:
        filling.close()
        raise
    if not filling.errors:
        return filling.table
    context.scope.on_close(filling, filling.close)
    return among_error_rows(filling.table, filling.errors)


class _Filling:
    table: Table
    """The good rows, once the stream has ended. If there were error rows, it can be read only until `close`."""

    def __init__(self, node: n.Cache) -> None:
        from feedline._io.transaction import Transaction

        self._node = node
        self._transaction = None if node.path is None else Transaction([node.path], overwrite=True)
        self.errors: dict[int, Exception] = {}

    def passing(self, stream: Stream) -> Generator[Block, None, None]:
        # A file does not keep the checksums, and rows must be the same whether they come from it or are filling it.
        stream = (dataclasses.replace(each, row_ids=without_checksums(each.row_ids)) for each in stream)
        stream = self._noting_errors(stream)
        yield from (
            self._into_memory(stream) if self._transaction is None else self._into_file(stream, self._transaction)
        )
        if not self.errors:
            self._node.kept.table = self.table

    def close(self) -> None:
        if self._transaction is not None:
            self._transaction.discard()

    def _noting_errors(self, stream: Stream) -> Stream:
        position = 0
        for block in stream:
            if block.error is not None and len(block):
                self.errors[position] = block.error
            position += len(block)
            yield block

    def _into_memory(self, stream: Stream) -> Stream:
        blocks = []
        for block in stream:
            if block.error is None:
                blocks.append(Block(block.stored, block.row_ids).with_large_objects(_SHORT_TEXT).copy())
            yield block
        self.table = BlockTable(drain_blocks(blocks or [Block.empty()]))

    def _into_file(self, stream: Stream, transaction: Transaction) -> Stream:
        from feedline._formats.cache_file.file import CacheFileTable, CacheFileWriter
        from feedline._io.locks import named_lock

        label, path = cache_label(self._node), transaction.temporaries[0]
        with open(path, "xb") as file:
            writer = CacheFileWriter(file, label)
            for block in stream:
                if block.error is None:
                    writer.append(block)
                yield block
            writer.finish()
        if not self.errors:
            # Of the threads and ranks that fill one file the first wins, as it may be reading its rows by now.
            with named_lock("filling", os.path.realpath(transaction.targets[0])):
                if not find(self._node):
                    transaction.commit()
            path = transaction.targets[0]
        self.table = CacheFileTable(path)
        if self.table.label != label:
            raise FeedlineError(
                f"another pipeline or rank is caching to {path} too",
                "Give each its own path or, if they make the same rows, the same key=",
            )
