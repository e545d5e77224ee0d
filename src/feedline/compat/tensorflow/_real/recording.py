"""What each real dataset was made from.

Every `tf.data` class ends in one of the operations of `tf.raw_ops`, which gives a variant tensor. While feedline is
installed, that tensor keeps the operation's name and arguments. The real dataset is still made, so TensorFlow itself
traces the functions, checks the arguments and infers the shapes.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from feedline._internal import wrap
from feedline.compat._run import reporting, state

_OPAQUE_VALUES = "RaggedTensorToVariant", "SerializeSparse", "SerializeManySparse", "HashTableV2", "AnonymousHashTable"
"""They make what a dataset may hold or capture, and nothing else tells what such a tensor is."""


@dataclass(eq=False)
class Stage:
    op: str
    """Its name in `tf.raw_ops`."""
    arguments: dict[str, Any]
    """Inputs and attributes, by their names there. An input dataset is its variant tensor."""
    place: str
    translation: Any = None
    """Kept, so that a shuffle's epoch and a cache's rows last as long as the real stage."""


def stage_of(variant: Any) -> Stage | None:
    """None for a dataset that was made in a graph, or while feedline was not installed."""
    return getattr(variant, "_feedline_stage", None)


def wrap_op(op: str, wrapper: Callable[..., Any]) -> None:
    """Send TensorFlow's own calls of a raw operation through `wrapper`, whose first argument is the original."""
    raw = getattr(tf.raw_ops, op)
    wrap(sys.modules[raw.__module__], raw.__wrapped__.__code__.co_name, wrapper)


def _recorded(op: str, original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    variant = original(*arguments, **options)
    if state.active() and tf.executing_eagerly() and getattr(variant, "dtype", None) in (tf.variant, tf.resource):
        bound = inspect.signature(original).bind(*arguments, **options)
        bound.apply_defaults()
        variant._feedline_stage = Stage(op, bound.arguments, reporting.call_site())
    return variant


def start() -> None:
    for op in dir(tf.raw_ops):
        if op in _OPAQUE_VALUES or ("Dataset" in op and not op.startswith(("DatasetTo", "ReduceDataset"))):
            wrap_op(op, functools.partial(_recorded, op))
