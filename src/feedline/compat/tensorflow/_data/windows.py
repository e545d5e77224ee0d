"""The stages that give runs of elements as datasets of their own."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import feedline as fl
from feedline._columns.block import Row
from feedline._columns.column import Array
from feedline.compat._bridge import over_rows
from feedline.compat.tensorflow._data.base import Bound, DatasetNode, DatasetSpec, mapped_specs, positive
from feedline.compat.tensorflow._data.combining import interleave
from feedline.compat.tensorflow._data.mapping import ElementFunction
from feedline.compat.tensorflow._graph import dtypes, nest
from feedline.compat.tensorflow._graph.op_registry import convert
from feedline.compat.tensorflow._graph.shapes import TensorSpec
from feedline.compat.tensorflow.errors import InvalidArgumentError

_INT64 = TensorSpec([], dtypes.int64)


def _held(specs: Any, rows: Sequence[Row], columns: Sequence[str]) -> Bound:
    def make() -> fl.Dataset:
        return fl.from_arrays({str(place): [row[name] for row in rows] for place, name in enumerate(columns)})

    def at_hand() -> list[Array] | None:
        values = [[row[name] for row in rows] for name in columns]
        dense = all(isinstance(spec, TensorSpec) for spec in nest.flatten(specs))
        if not dense or any(len({getattr(value, "shape", ()) for value in each}) > 1 for each in values):
            return None
        return [np.array(each, object if isinstance(each[0], bytes) else None) for each in values]

    return Bound(DatasetNode("Window", specs, make, counted=lambda: len(rows), at_hand=at_hand), {})


def window(dataset: DatasetNode, size: Any, shift: Any, stride: Any, drop_remainder: Any) -> DatasetNode:
    leaves = nest.flatten(dataset.element_spec)

    def make(rows: fl.Dataset, size: Array, shift: Array, stride: Array, drop: Array) -> fl.Dataset:
        span = (int(size) - 1) * int(stride) + 1
        if min(size, shift, stride) <= 0:
            raise ValueError("a window's size, shift and stride must be greater than zero")

        def window(rows: Iterator[Row], epoch: int) -> Iterator[Row]:
            held = list(itertools.islice(rows, span))
            while held and (len(held) == span or not drop):
                chosen = held[:: int(stride)]
                yield {str(place): _held(spec, chosen, [str(place)]) for place, spec in enumerate(leaves)}
                deque(itertools.islice(rows, max(0, int(shift) - span)), 0)
                held = held[int(shift) :]
                held += itertools.islice(rows, span - len(held))

        return over_rows(rows, window)

    def counted(total: int, size: Array, shift: Array, stride: Array, drop: Array) -> int:
        return total if total < 0 else len(range(0, total - int((size - 1) * stride * drop), int(shift)))

    sizes = positive("size", size), positive("shift", size if shift is None else shift), positive("stride", stride)
    specs = mapped_specs(dataset, DatasetSpec)
    return dataset._then("Window", make, *sizes, convert(drop_remainder), specs=specs, counted=counted)


def group_by_window(
    dataset: DatasetNode, key_func: Callable[..., Any], reduce_func: Callable[..., Any], size: Any, size_func: Any
) -> DatasetNode:
    if (size is None) == (size_func is None):
        raise ValueError("give either window_size or window_size_func")
    specs = dataset.element_spec
    keyed = ElementFunction(lambda *element: convert(key_func(*element), dtypes.int64), specs, keep_input=True)
    sized = ElementFunction(lambda key: convert(size if size_func is None else size_func(key), dtypes.int64), _INT64)
    keyed.require(_INT64, "key_func")
    *columns, key_column = map(str, range(len(nest.flatten(specs)) + 1))

    def make(rows: fl.Dataset, *captured: Array) -> fl.Dataset:
        def group_by_window(rows: Iterator[Row], epoch: int) -> Iterator[Row]:
            groups: dict[int, list[Row]] = {}
            sizes: dict[int, int] = {}
            for row in rows:
                if (key := row[key_column]) not in sizes:
                    sizes[key] = int(sized.on_row([np.asarray(key)], captured[len(keyed.captures) :], epoch)[0])
                if sizes[key] <= 0:
                    raise InvalidArgumentError(f"the window size must be greater than zero; got {sizes[key]}")
                groups.setdefault(key, []).append(row)
                if len(groups[key]) == sizes[key]:
                    yield {"0": key, "1": _held(specs, groups.pop(key), columns)}
            yield from ({"0": key, "1": _held(specs, groups[key], columns)} for key in sorted(groups))

        return over_rows(keyed.applied(rows, captured[: len(keyed.captures)]), group_by_window)

    captures = *keyed.captures, *sized.captures
    groups = dataset._then("Groups", make, *captures, specs=(_INT64, DatasetSpec(specs)), counted=False)
    return interleave("GroupByWindow", groups, reduce_func)
