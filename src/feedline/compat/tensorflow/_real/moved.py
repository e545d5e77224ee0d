"""Datasets whose last stages run on TensorFlow, as one of their functions needs it.

A shuffle or a cut that follows such stages is put before them, on feedline. So the parts of a split keep their rows,
and shuffles with one seed stay paired.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import tensorflow as tf

import feedline as fl
from feedline._internal import Row
from feedline.compat import tensorflow as layer
from feedline.compat._errors import Unsupported
from feedline.compat._splitting import Lineage
from feedline.compat.tensorflow._data import elements
from feedline.compat.tensorflow._data.base import DatasetNode, DatasetSpec
from feedline.compat.tensorflow._graph import nest
from feedline.compat.tensorflow._real import conversion, internals
from feedline.compat.tensorflow._real.counterparts import as_layer, as_real, is_real

Arguments = tuple[Any, ...]
Options = dict[str, Any]

_BATCHES = "batch", "padded_batch", "ragged_batch", "sparse_batch"
_CUTS = "take", "skip"


class _Recipe(NamedTuple):
    """How to make the elements from a dataset on feedline, by real stages that keep its rows in their places."""

    rows: Any
    stages: tuple[Callable[[Any], Any], ...] = ()
    size: int = 1
    """The rows in each element."""

    def made(self, lineage: Lineage) -> Any:
        if not self.stages:
            return self.rows
        real = functools.reduce(lambda dataset, stage: stage(dataset), self.stages, as_real(self.rows))
        return _moved(real, lineage, self)


def stage(real: Callable[..., Any], arguments: Arguments, options: Options) -> Any:
    """Call one of TensorFlow's functions for datasets. A dataset that it gives has the layer's methods."""
    name, first = real.__name__, arguments[0] if arguments else None
    if not tf.executing_eagerly():
        return real(*as_real(arguments), **as_real(options))
    if name in ("shuffle", *_CUTS) and (early := _put_first(name, first, arguments[1:], options)) is not None:
        return early
    result = real(*as_real(arguments), **as_real(options))
    # A real dataset that is given to a function for `apply` must give a real one.
    if not isinstance(result, tf.data.Dataset) or (is_real(first) and len(arguments) == 1 and not _is_ours(first)):
        return result
    if _is_ours(first) and (recipe := _extended(real, result, first, arguments[1:], options)) is not None:
        return _moved(result, _own_lineage(first), recipe)
    lineage = Lineage(Lineage.of(list(_lineages([arguments, options]))).rearranged(name).places)
    if name == "shuffle" and _is_ours(first):
        rows = _source(as_real(first)).shuffle(*as_layer(arguments[1:]), **as_layer(options))
        if not any(isinstance(spec, DatasetSpec) for spec in nest.flatten(rows.element_spec)):
            # A seed may pair it with a shuffle on feedline. Without one, TensorFlow runs it until a cut needs ours.
            seeded = (arguments[2] if len(arguments) > 2 else options.get("seed")) is not None
            return _moved(as_real(rows) if seeded else result, lineage, _Recipe(rows))
        lineage = Lineage.of([lineage, rows._lineage])
    if name in _CUTS and _is_ours(first):
        lineage = _unless_split(_own_lineage(first), name, _number(arguments[1:], options, "count"))
    return _moved(result, Lineage() if name in ("cache", "repeat") else lineage, None)


def _is_ours(value: Any) -> bool:
    return isinstance(value, DatasetNode)


def _recipe(value: Any) -> _Recipe | None:
    if not _is_ours(value):
        return None
    return value._recipe if is_real(value) else _Recipe(value)


def _own_lineage(dataset: Any) -> Lineage:
    """That of the reshuffles which its recipe cannot reach."""
    return getattr(dataset, "_out_of_reach", Lineage())


def _lineages(structure: Any) -> Iterator[Lineage]:
    for dataset in filter(_is_ours, tf.nest.flatten(structure)):
        yield _own_lineage(dataset)
        if (recipe := _recipe(dataset)) is not None:
            yield recipe.rows._lineage


def _number(arguments: Arguments, options: Options, keyword: str) -> int:
    return int(arguments[0] if arguments else options[keyword])


def _put_first(name: str, dataset: Any, arguments: Arguments, options: Options) -> Any:
    if (recipe := _recipe(dataset)) is None:
        return None
    lineage = _own_lineage(dataset)
    if name == "shuffle":
        if recipe.size > 1:
            return None
        rows = recipe.rows.shuffle(*as_layer(arguments), **as_layer(options))
        return recipe._replace(rows=rows).made(lineage.rearranged(name))
    count = _number(arguments, options, "count")
    lineage = _unless_split(lineage, name, count)
    return recipe._replace(rows=getattr(recipe.rows, name)(max(count * recipe.size, -1))).made(lineage)


def _unless_split(lineage: Lineage, name: str, count: int) -> Lineage:
    if count < 0:
        return lineage
    lineage, cut = lineage.cut(count, takes=name == "take")
    if cut in lineage.parts():
        raise Unsupported(
            "take and skip split a reshuffled dataset after stages that only TensorFlow can run, so rows would move "
            "between the parts; split before the first function that uses real TensorFlow, or shuffle with "
            "reshuffle_each_iteration=False and a seed"
        )
    return lineage


def _extended(real: Callable[..., Any], result: Any, dataset: Any, arguments: Arguments, options: Options) -> Any:
    """The recipe of `result`, if its stage keeps the rows in their places."""
    name, recipe, size = real.__name__, _recipe(dataset), 1
    if recipe is None or name not in ("map", "prefetch", "with_options", *_BATCHES):
        return None
    if name == "map":
        # The user's function is not called again, as its closure may have changed since.
        function = internals.traced_function(result)
        arguments, options = (function, *arguments[1:]), {k: v for k, v in options.items() if k != "map_func"}
    elif name in _BATCHES:
        size = _number(arguments, options, "batch_size")
    stages = *recipe.stages, lambda rows: real(rows, *as_real(arguments), **as_real(options))
    return recipe._replace(stages=stages, size=recipe.size * size)


def _rows_at_once(element_spec: Any) -> int:
    """Each element that is taken from TensorFlow costs as much as a batch of small ones."""
    specs = tf.nest.flatten(element_spec)
    if not specs or not all(isinstance(spec, tf.TensorSpec) and spec.shape.is_fully_defined() for spec in specs):
        return 1
    return int(min(64, (1 << 18) // (1 + sum(spec.shape.num_elements() for spec in specs))))


def _source(real: Any) -> Any:
    def run_by_tensorflow() -> Iterator[Row]:
        size = _rows_at_once(real.element_spec)
        for element in real.batch(size) if size > 1 else real:
            arrays = [tensor.array for tensor in elements.tensors_of(elements.normalized(as_layer(element)))]
            if size > 1:
                yield from (elements.to_row([each[row, ...] for each in arrays]) for row in range(len(arrays[0])))
            else:
                yield elements.to_row(arrays)

    return layer.data.Dataset(
        type(real).__name__.strip("_").removesuffix("Dataset"),
        lambda: conversion.to_layer(real.element_spec),
        lambda: fl.from_source(run_by_tensorflow),
        random=True,
        cardinality=lambda: real.cardinality(),
    )


def _moved(real: Any, lineage: Lineage, recipe: _Recipe | None) -> Any:
    """A dataset of the layer whose methods go to `real`. Only `to_feedline` and `explain` use its native rows."""
    dataset = _source(real)
    vars(dataset).update(_real=real, _moved=True, _out_of_reach=lineage, _recipe=recipe)
    return dataset
