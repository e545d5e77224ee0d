"""A `map` whose function needed real TensorFlow to be traced can often run on feedline all the same."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from feedline.compat import tensorflow as layer
from feedline.compat.tensorflow._graph import nest
from feedline.compat.tensorflow._real import conversion, internals
from feedline.compat.tensorflow._real.translation import Untranslatable, costs
from feedline.compat.tensorflow._real.translation.graphs import Graph


def on_feedline(dataset: Any, mapped: Any) -> Any:
    """`mapped`, which is a real map of `dataset`, as the layer's. None if it has a state or cannot be translated."""
    function, specs = internals.function_of(mapped), conversion.to_layer(mapped.element_spec)
    if not all(isinstance(spec, layer.TensorSpec) for spec in nest.flatten((dataset.element_spec, specs))):
        return None
    if any(each.dtype in (tf.resource, tf.variant) for each in function.captured_inputs):
        return None
    captured = conversion.to_layer(list(function.captured_inputs))

    def translated_from_tensorflow(*element: Any) -> Any:
        leaves = nest.flatten(element)
        results = graph([*leaves, *captured])
        costs.refuse_if_slower(leaves, results)
        return nest.pack(specs, results)

    try:
        graph = Graph(function.graph)
        # TensorFlow's own draws are the original's, whatever the seeds.
        if any(node.op_def.is_stateful and node.type != "Assert" for node in graph.work):
            return None
        result = dataset.map(translated_from_tensorflow)
    except (Untranslatable, NotImplementedError, TypeError, ValueError):
        return None
    # A function that the layer could not trace counts as random.
    return result if result._counters == dataset._counters else None
