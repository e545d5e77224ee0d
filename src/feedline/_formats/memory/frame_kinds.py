"""Telling frames from other objects. A package that the user has not imported cannot have made one."""

from __future__ import annotations

import copy
import sys
from functools import partial
from typing import Any

from feedline._formats.memory.source import IndexedSource, IteratedSource
from feedline._protocols.source import Source


def _is(value: Any, package: str, *names: str) -> bool:
    # Some of them make their attributes on demand, which only a value of theirs is worth.
    if not any(kind.__module__.partition(".")[0] == package for kind in type(value).__mro__):
        return False
    return isinstance(value, tuple(getattr(sys.modules.get(package), name, ()) for name in names))


def frame_source(caller: str, value: Any) -> Source | None:
    """The source for a frame of any kind, or None for other values. It keeps the columns that the frame has now."""
    _refuse_others(caller, value)
    if _is(value, "datasets", "IterableDataset"):
        return IteratedSource(value)
    if _is(value, "datasets", "Dataset"):
        from feedline._formats.memory import frames, hugging_face

        if not hugging_face.reads_by_blocks(value):
            return IndexedSource(value)
        open_frame = partial(hugging_face.hugging_face_frame, as_rows=caller == "from_source")
        return frames.FrameSource(caller, copy.copy(value), open_frame)
    if _is(value, "pandas", "DataFrame"):
        from feedline._formats.memory import frames

        open_frame = partial(frames.pandas_frame, as_arrays=caller == "from_arrays")
        return frames.FrameSource(caller, value.copy(deep=False), open_frame)
    if (is_polars := _is(value, "polars", "DataFrame")) or _is(value, "pyarrow", "Table", "RecordBatch"):
        from feedline._formats.memory import frames

        for name, kind in value.schema.items() if is_polars else ():
            if kind.is_object() or "Int128" in str(kind):
                raise TypeError(f"column {name!r} is {kind}, which Arrow has no type for. Cast it, or drop it")
        return frames.FrameSource(caller, value.clone() if is_polars else value, frames.arrow_frame)
    return None


def _refuse_others(caller: str, value: Any) -> None:
    if _is(value, "datasets", "DatasetDict", "IterableDatasetDict"):
        splits = list(map(str, value))
        raise TypeError(
            f"{caller} takes one dataset, but this is a dict of the splits {splits}. "
            f"Choose one, as in {caller}(dataset[{(splits or ['train'])[0]!r}])"
        )
    if _is(value, "polars", "LazyFrame"):
        raise TypeError(
            f"a LazyFrame is a query, and has no rows yet. Pass {caller}(frame.collect()), or for data that does not "
            "fit in memory, write it with sink_parquet and use read_parquet"
        )
    if _is(value, "pyarrow", "RecordBatchReader"):
        raise TypeError(f"a RecordBatchReader can be read only once, and cannot seek. Pass {caller}(reader.read_all())")
