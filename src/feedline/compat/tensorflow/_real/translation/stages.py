"""From a recorded stage, and all before it, to a dataset of the layer."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.compat import tensorflow as layer
from feedline.compat.tensorflow._real.recording import Stage, stage_of
from feedline.compat.tensorflow._real.translation import (
    arrays,
    composites,
    control,
    datasets,
    draws,
    images,
    loops,
    numbers,
    operations,
    parsing,
    private_names,
    sources,
    strings,
    traits,
)
from feedline.compat.tensorflow._real.translation.failures import Untranslatable
from feedline.compat.tensorflow._real.translation.graphs import Graph

for _module in (arrays, composites, control, draws, images, loops, numbers, parsing, strings):
    operations.OPERATIONS.update(_module.OPERATIONS)
for _name, _entry in (sources.DATASETS | datasets.DATASETS).items():
    operations.OPERATIONS[_name] = datasets.as_stage(_name, _entry)

_lock = threading.RLock()
_SEEDED = traits.Trait.SEEDED | traits.Trait.COUNTS_CALLS


def translated(stage: Stage) -> layer.data.Dataset:
    """The stage and all before it. An element is a flat tuple, with an item for each of the stage's `output_types`.

    An item that TensorFlow encodes as a variant is a RaggedTensor, a SparseTensor or a dataset here. A ragged tensor
    has no uniform axes, may have row splits of another dtype, and is a dense tensor if it has no ragged axis.
    """
    with _lock:
        if stage.translation is None:
            try:
                stage.translation = _translate(stage)
            except Untranslatable:
                raise
            except Exception as error:
                raise Untranslatable(f"feedline cannot translate its {stage.op}: {error}") from error
    return stage.translation  # type: ignore[no-any-return]


def counts_calls(stage: Stage) -> bool:
    """Whether its translation has seeded draws that would start again if TensorFlow were to repeat it."""
    return traits.Trait.COUNTS_CALLS in traits.traits_of(stage.translation)


def difference(stage: Stage) -> str:
    """For the report: how its translation's elements differ from what a seed promises, if they do."""
    differs = traits.Trait.OTHER_DRAWS in traits.traits_of(stage.translation)
    return "a parallel map draws other seeded random numbers than on TensorFlow" if differs else ""


def _translate(stage: Stage) -> Any:
    operations.entry_for(stage.op)
    definition, given = private_names.definition_of(stage.op), stage.arguments

    def attribute(name: str) -> Any:
        if given[name] is None:
            return operations.default_of(next(each for each in definition.attr if each.name == name))
        return Graph(given[name].graph) if hasattr(given[name], "graph") else operations.plain(given[name])

    inputs = []
    for argument in definition.input_arg:
        value, dtype = given[argument.name], argument.type or None
        several = argument.number_attr or argument.type_list_attr
        inputs.append([_value(each, dtype) for each in value] if several else _value(value, dtype))
        if "dataset" not in argument.name and _SEEDED & traits.traits_of(inputs[-1]):
            raise Untranslatable("a dataset with a seeded shuffle or map is used inside a function or as an element")
    [result] = operations.call(definition, inputs, attribute)
    return result


def _value(value: Any, dtype: Any) -> Any:
    """A resource that is no static table stays as it is, and no operation takes it."""
    if (stage := stage_of(value)) is not None:
        return strings.StaticTable(value) if value.dtype == tf.resource else translated(stage)
    with tf.init_scope():
        tensor = tf.convert_to_tensor(value, dtype)
    if tensor.dtype == tf.variant:
        raise Untranslatable("it holds a dataset or another variant that feedline has no record of")
    if tensor.dtype == tf.resource:
        return tensor
    # A view of the tensor's memory spares a copy of what may be the whole data set.
    shared = tensor.dtype.is_integer or tensor.dtype in (tf.float32, tf.float64)
    return operations.constant(np.asarray(tensor) if shared else tensor.numpy())
