"""Loops, and what a TensorArray is in a graph."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from feedline.compat import tensorflow as layer
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._ops.tensor_array import TensorArray
from feedline.compat.tensorflow._real.translation.failures import Untranslatable
from feedline.compat.tensorflow._real.translation.graphs import Graph
from feedline.compat.tensorflow._real.translation.operations import Table, equal_for_sure, known


class _Unstacked(TensorArray):
    """The rows of a tensor. Until it is written to, reading one is a gather, which runs on whole blocks."""

    def __init__(self, rows: Any, at_hand: tuple[Any, Any] = (None, None)) -> None:
        """`at_hand` is an index and its row."""
        vars(self).update(vars(_reserve(None, 0, element_dtype=rows.dtype).unstack(rows)))
        self.rows, self._at_hand = rows, at_hand

    def read(self, index: Any, name: str | None = None) -> Any:
        return self._at_hand[1] if index is self._at_hand[0] else layer.gather(self.rows, index)

    def stack(self, name: str | None = None) -> Any:
        return self.rows


def _dims(shape: Any) -> Any:
    sizes = None if shape is None else known(shape)
    return tuple(None if size < 0 else size for size in sizes) if isinstance(sizes, list) else None


def _reserve(shape: Any, size: Any, *, element_dtype: Any) -> Any:
    if element_dtype is dtypes.variant:
        raise Untranslatable("its function has a map_fn or a TensorArray of ragged or sparse tensors")
    array = TensorArray(element_dtype, size, infer_shape=False, element_shape=_dims(shape))
    vars(array)["reserved"] = size
    return array


def _of_shape(array: Any, shape: Any) -> Any:
    """An item that was never written is zeros of this shape."""
    if (dims := _dims(shape)) is None or isinstance(array, _Unstacked):
        return array
    return array._spec._with(dims, None)._unpacked(array.flow)


def _write(array: Any, index: Any, item: Any, *, resize_if_index_out_of_bounds: bool) -> Any:
    if array is None:  # A turn of `_as_map`.
        return item
    spec = array._spec._with(array._spec.shape._dims, None)
    spec.dynamic_size = resize_if_index_out_of_bounds
    return spec._unpacked(array.flow).write(index, item)


def _while(inputs: list[Any], *, cond: Graph, body: Graph) -> Any:
    """What the body captures goes round the loop unchanged. Here it stays outside, so that constants are known."""
    changing = [place for place, source in enumerate(body.passed_through()) if source != place]
    if (mapped := _as_map(inputs, changing, cond, body)) is not None:
        return mapped

    def whole(state: Any) -> list[Any]:
        return _replaced(inputs, dict(zip(changing, state)))

    def step(*state: Any) -> list[Any]:
        results = body(whole(state), own_arguments=False)
        return [results[place] for place in changing]

    def test(*state: Any) -> Any:
        return cond(whole(state), own_arguments=False)[0]

    return whole(layer.while_loop(test, step, [inputs[place] for place in changing]))


def _replaced(values: list[Any], changes: dict[int, Any]) -> list[Any]:
    return [changes.get(place, value) for place, value in enumerate(values)]


def _as_map(inputs: list[Any], changing: list[int], cond: Graph, body: Graph) -> list[Any] | None:
    """A loop that only counts and fills arrays, as `map_fn` makes. The layer takes all its turns as one block."""
    counters = [place for place in changing if _counts(place, inputs, body)]
    filled = [place for place in changing if place not in counters]
    if not filled or not all(_fills(place, counters, body) and hasattr(inputs[place], "reserved") for place in filled):
        return None
    count = inputs[filled[0]].reserved
    limits = [*(inputs[place].reserved for place in filled), *_limits(inputs, counters, changing, cond)]
    if not all(limit is not None and equal_for_sure(limit, count) for limit in limits):
        return None
    reads = (node.inputs for node in body.work if node.type == "TensorListGetItem")
    read = {body.argument_of(array) for array, index, _ in reads if body.argument_of(index) in counters}
    sources = [place for place, value in enumerate(inputs) if place in read and isinstance(value, _Unstacked)]

    def turn(given: list[Any]) -> list[Any]:
        index, *rows = given
        at_hand = {place: _Unstacked(inputs[place].rows, (index, row)) for place, row in zip(sources, rows)}
        changes = dict.fromkeys(counters, index) | dict.fromkeys(filled) | at_hand
        results = body(_replaced(inputs, changes), own_arguments=False)
        return [results[place] for place in filled]

    length = count if known(count) is None else known(count)
    stacks = layer.map_fn(turn, [layer.range(count), *(inputs[place].rows[:length] for place in sources)])
    return _replaced(inputs, dict.fromkeys(counters, count) | dict(zip(filled, map(_Unstacked, stacks))))


def _counts(place: int, inputs: list[Any], body: Graph) -> bool:
    node = body.maker_of(place)
    adds_one = node.type == "AddV2" and body.argument_of(node.inputs[0]) == place and not node.outputs[0].shape.rank
    from_zero = adds_one and inputs[place].dtype is dtypes.int32 and known(inputs[place]) == 0
    return bool(from_zero and tf.get_static_value(node.inputs[1]) == 1)


def _fills(place: int, counters: list[int], body: Graph) -> bool:
    """Whether each turn writes its own item, of one shape, and nothing else looks at the array."""
    node = body.maker_of(place)
    if node.type != "TensorListSetItem" or not node.inputs[2].shape.is_fully_defined():
        return False
    uses = [each for each in body.work for tensor in each.inputs if body.argument_of(tensor) == place]
    later = [each for each in body.work for tensor in each.inputs if body.source_of(tensor).op is node]
    return uses == [node] and not later and body.argument_of(node.inputs[1]) in counters


def _limits(inputs: list[Any], counters: list[int], changing: list[int], cond: Graph) -> list[Any]:
    """What the counters must all be less than. None stands for any other kind of test."""

    def of(tensor: Any) -> list[Any]:
        node = cond.source_of(tensor).op
        if node.type == "LogicalAnd":
            return [limit for each in node.inputs for limit in of(each)]
        if node.type != "Less" or cond.argument_of(node.inputs[0]) not in counters:
            return [None]
        if (place := cond.argument_of(node.inputs[1])) is not None:
            return [None if place in changing else inputs[place]]
        return [None if (value := tf.get_static_value(node.inputs[1])) is None else layer.constant(value)]

    return of(cond.maker_of(0).outputs[0])


OPERATIONS: Table = {
    **dict.fromkeys(("While", "StatelessWhile"), _while),
    "TensorListReserve": _reserve,
    "TensorListFromTensor": lambda rows, shape: _Unstacked(rows),
    "TensorListLength": TensorArray.size,
    "TensorListGetItem": lambda array, index, shape: _of_shape(array, shape).read(index),
    "TensorListSetItem": _write,
    "TensorListStack": lambda array, shape, *, num_elements: _of_shape(array, shape).stack(),
    "TensorListGather": lambda array, indices, shape: _of_shape(array, shape).gather(indices),
    # The second output, the items' lengths, is only for gradients.
    "TensorListConcatV2": lambda array, shape, leading: (_of_shape(array, shape).concat(), None),
}
