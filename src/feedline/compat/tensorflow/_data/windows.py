"""The stages that give runs of elements as datasets of their own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import feedline as fl
from feedline._internal import Array, Block, Column, Padding, Row, collate
from feedline._internal import nodes as n
from feedline.compat._splitting import Lineage
from feedline.compat.tensorflow._data import elements
from feedline.compat.tensorflow._data.base import UNKNOWN, Bound, DatasetNode, DatasetSpec, Function, Name, positive
from feedline.compat.tensorflow._data.combining import flat_map
from feedline.compat.tensorflow._data.mapping import ElementFunction, split_off
from feedline.compat.tensorflow._graph import dtypes, nest
from feedline.compat.tensorflow._graph.op_registry import convert
from feedline.compat.tensorflow._graph.shapes import TensorSpec
from feedline.compat.tensorflow.errors import InvalidArgumentError

_INT64 = TensorSpec([], dtypes.int64)
_FIXED, _UNPADDED = Lineage(), Padding()  # Made once, as there may be a window for each row.


def _held(specs: Any, columns: Sequence[Column]) -> Bound:
    def make() -> fl.Dataset:
        return fl.from_arrays({str(place): list(column) for place, column in enumerate(columns)})

    def at_hand() -> list[Array] | None:
        if not all(isinstance(spec, TensorSpec) for spec in nest.flatten(specs)):
            return None
        try:
            return [collate("", column, _UNPADDED, str) for column in columns]
        except fl.SchemaError:
            return None

    return Bound(DatasetNode("Window", specs, make, cardinality=len(columns[0]), at_hand=at_hand, lineage=_FIXED), {})


def window(
    dataset: DatasetNode, size: Any, shift: Any = None, stride: Any = 1, drop_remainder: Any = False, name: Name = None
) -> DatasetNode:
    leaves = nest.flatten(dataset.element_spec)

    def make(rows: fl.Dataset, size: Array, shift: Array, stride: Array, drop: Array) -> fl.Dataset:
        span = (int(size) - 1) * int(stride) + 1
        if min(size, shift, stride) <= 0:
            raise ValueError("a window's size, shift and stride must be greater than zero")

        def datasets(number: int, window: Block) -> Row:
            columns = (window if stride == 1 else window.take(np.arange(0, len(window), int(stride)))).columns
            return {str(place): _held(spec, [columns[str(place)]]) for place, spec in enumerate(leaves)}

        return fl.Dataset(n.Window(rows._plan, datasets, span, int(shift), bool(drop)))

    def count(total: int, size: Array, shift: Array, stride: Array, drop: Array) -> int:
        return total if total < 0 else len(range(0, total - int((size - 1) * stride * drop), int(shift)))

    sizes = positive("size", size), positive("shift", size if shift is None else shift), positive("stride", stride)
    specs = nest.map_leaves(DatasetSpec, dataset.element_spec)
    return dataset._then("Window", make, *sizes, convert(drop_remainder), specs=specs, cardinality=count)


def group_by_window(
    dataset: DatasetNode,
    key_func: Function,
    reduce_func: Function,
    window_size: Any = None,
    window_size_func: Function | None = None,
    name: Name = None,
) -> DatasetNode:
    if (window_size is None) == (window_size_func is None):
        raise ValueError("give either window_size or window_size_func")
    found = groups(dataset, key_func, window_size_func or (lambda key: window_size))
    return flat_map(found, reduce_func)._called("GroupByWindow")


def groups(dataset: DatasetNode, key_func: Function, size_func: Function) -> DatasetNode:
    """Pairs of a key and a window."""
    specs = dataset.element_spec
    keyed = ElementFunction(lambda *element: convert(key_func(*element), dtypes.int64), specs, keep_input=True)
    sized = ElementFunction(lambda key: convert(size_func(key), dtypes.int64), _INT64)
    keyed.require(_INT64, "key_func")
    names = elements.names(len(nest.flatten(specs)))

    def group(key: int, rows: Block) -> Row:
        return {"0": np.int64(key), "1": _held(specs, [rows.columns[name] for name in names])}

    def make(rows: fl.Dataset, *captured: Array) -> fl.Dataset:
        def size_of(key: int, epoch: int) -> int:
            found = int(sized.on_row([np.asarray(key, np.int64)], captured[len(keyed.captures) :], epoch)[0])
            if found <= 0:
                raise InvalidArgumentError(f"the window size must be greater than zero; got {found}")
            return found

        plan = keyed.applied(rows, captured[: len(keyed.captures)])._plan
        return fl.Dataset(n.GroupBy(plan, group, lambda block: split_off(block)[1], size_of))

    captures = *keyed.captures, *sized.captures
    return dataset._then("Groups", make, *captures, specs=(_INT64, DatasetSpec(specs)), cardinality=UNKNOWN)
