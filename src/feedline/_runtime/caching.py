"""Keeping the rows of one pass for all later ones."""

from __future__ import annotations

import os

from feedline._columns.block import Block, concat_blocks
from feedline._formats.memory import BlockTable
from feedline._formats.spool import SpoolTable, SpoolWriter
from feedline._formats.staging import Staging
from feedline._plan import nodes as n
from feedline._plan.identity import cache_label
from feedline._runtime.stream import Stream
from feedline.errors import FeedlineError


def find(node: n.Cache) -> bool:
    """Whether the rows are at hand. A cache file made from another plan or other data is passed over."""
    if node.path is not None and not os.path.exists(node.path):
        node.kept.table = None
    elif node.path is not None and node.kept.table is None:
        table = SpoolTable(node.path)
        if table.label == cache_label(node):
            node.kept.table = table
    return node.kept.table is not None


def fill(node: n.Cache, stream: Stream) -> Stream:
    """Pass a stream on, and keep its rows if it gets to its end without a fault."""
    return _fill_memory(node, stream) if node.path is None else _fill_file(node, node.path, stream)


def _is_fault(block: Block) -> bool:
    return block.error is not None and len(block) > 0


def _fill_memory(node: n.Cache, stream: Stream) -> Stream:
    blocks, whole = [], True
    for block in stream:
        if block.error is None:
            blocks.append(Block(block.columns, block.origins).copy())
        whole = whole and not _is_fault(block)
        yield block
    if whole:
        node.kept.table = BlockTable(concat_blocks(blocks or [Block.empty()]))


def _fill_file(node: n.Cache, path: str, stream: Stream) -> Stream:
    label, staging, whole = cache_label(node), Staging([path], overwrite=True), True
    try:
        with open(staging.temporaries[0], "xb") as file:
            writer = SpoolWriter(file, label)
            for block in stream:
                if block.error is None:
                    writer.append(block)
                whole = whole and not _is_fault(block)
                yield block
            writer.finish()
        if whole:
            staging.commit()
            if (table := SpoolTable(path)).label != label:
                raise FeedlineError(f"another pipeline or rank is caching to {path} too; give each its own path")
            node.kept.table = table
    finally:
        staging.discard()
