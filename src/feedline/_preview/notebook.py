"""A few of a dataset's images, as HTML. Nobody asked for them, so they must cost little and change nothing."""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import html
import warnings

from feedline._columns.block import Row
from feedline._columns.schema import Field
from feedline._io.files import file_version
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.node_cache import NodeCache
from feedline._plan.passes import prepare
from feedline._plan.schemas import static_schema
from feedline._preview.image_columns import ImageColumns, image_column
from feedline._preview.sheet import Painter, Tile, encoded
from feedline._runtime.compiler import open_stream
from feedline._runtime.skipped_rows import SkippedRows, short_run
from feedline.errors import FeedlineError
from feedline.image._targets import Targets

_SHOWN, _SIZE = 8, 128
_MOST_ROWS_SEARCHED, _MOST_BYTES_INDEXED = 256, 64 << 20


class _Costly(Exception):
    """The first rows cannot be had quickly."""


def preview(plan: n.Node, epoch: int, title: str, classes: tuple[str, ...]) -> str | None:
    """None if there are no images to show, for whatever reason: the notebook then shows the `repr`."""
    with contextlib.suppress(Exception), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        schema = static_schema(plan)
        if schema is not None and not any(map(_may_be_image, schema.values())):
            return None
        rows = _first_rows(plan, epoch)
        if (column := image_column(rows)) is not None:
            columns, painter = _with_boxes(ImageColumns(column, classes=classes), plan), Painter(_SIZE)
            figures = "".join(_figure(painter.tile(row, columns)) for row in rows)
            return f'<pre>{html.escape(title)}</pre><div style="display:flex;flex-wrap:wrap">{figures}</div>'
    return None


def _with_boxes(columns: ImageColumns, plan: n.Node) -> ImageColumns:
    """A `transform` may have said where the image's boxes are."""
    for node in plan.walk():
        targets = node.step if isinstance(node, n.MoveTargets) else None
        if isinstance(targets, Targets) and targets.boxes and targets.reads[0] == columns.image:
            columns = columns._replace(boxes=targets.boxes, box_label=next(iter(targets.box_labels), None))
    return columns


def _may_be_image(field: Field) -> bool:
    return field.type == "bytes" or (field.type != "str" and bool(field.shape))


def _figure(tile: Tile) -> str:
    source = f"data:image/png;base64,{base64.b64encode(encoded(tile.image)).decode()}"
    return (
        f'<figure style="margin:4px;width:{_SIZE}px;overflow-wrap:anywhere">'
        f'<img src="{source}" alt="{html.escape(tile.error.cause if tile.error else "")}">'
        f"<figcaption>{html.escape(tile.caption)}</figcaption></figure>"
    )


def _first_rows(plan: n.Node, epoch: int) -> list[Row]:
    while isinstance(plan, n.Batch | n.Bucket | n.Prefetch):
        plan = plan.input
    plan = _lightened(plan, order_matters=False)
    plan = n.Take(n.Unbatch(plan) if properties.batched(plan) else plan, _SHOWN)
    skipped, rows = SkippedRows(), list[Row]()
    with contextlib.suppress(FeedlineError), short_run(skipped, epoch) as context:
        for block in skipped.good_blocks(open_stream(prepare(plan), context, None)):
            rows += block.copy().rows()
    return rows


def _lightened(node: n.Node, order_matters: bool) -> n.Node:
    """A plan for some of the same rows. `order_matters` if a later stage chooses or pairs rows by their positions."""
    if isinstance(node, n.Read):
        # With no sequential form, even the first row needs the index.
        if not node.source.repeatable or (not node.source.scannable and _is_large(node)):
            raise _Costly
        return node
    chooses = isinstance(node, n.Take | n.Skip | n.Stride | n.Distribute | n.Shard | n.Split | n.Zip)
    children = [_lightened(child, order_matters or chooses) for child in node.children]
    match node := node.with_children(children):
        case n.Prefetch():
            return node.input
        case n.Map():
            return dataclasses.replace(node, workers=None, processes=False)
        case n.Filter() | n.FlatMap() | n.SkipErrors():
            return node.with_children([n.Take(node.input, _MOST_ROWS_SEARCHED)])
        case n.Shuffle() if _seeks_cheaply(node):
            return node
        case n.KeyedSplit() if not properties.reads_ahead(node):
            raise _Costly
        case n.Split() if _seeks_cheaply(node):
            return dataclasses.replace(node, kept=NodeCache())
        case n.Shuffle() | n.BufferShuffle() if not order_matters:
            return node.input
        case n.Cache():
            return n.Epoch(node.input, 0)
        case n.Skip() if node.count <= _MOST_ROWS_SEARCHED and not _is_large(node):
            return node
        case n.Shuffle() | n.BufferShuffle() | n.Split() | n.Distribute() | n.Shard() | n.Skip() | n.Stride():
            if not _seeks_cheaply(node):
                raise _Costly
    return node


def _seeks_cheaply(node: n.Node) -> bool:
    return properties.seekable(node) and not _is_large(node)


def _is_large(node: n.Node) -> bool:
    """Whether seeking could mean indexing much data."""
    paths = (path for source in properties.sources(node) for path in source.paths)
    return sum(file_version(path).size for path in paths) > _MOST_BYTES_INDEXED
