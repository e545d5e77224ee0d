"""What each real dataset was made from.

Every `tf.data` class ends in one of the operations of `tf.raw_ops`, which gives a variant tensor. While feedline is
installed, that tensor keeps the operation's name and arguments. The real dataset is still made, so TensorFlow itself
traces the functions, checks the arguments and infers the shapes.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
import secrets
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, Literal

import tensorflow as tf

from feedline._internal import wrap
from feedline.compat._run import reporting, state

_OPAQUE_VALUES = "RaggedTensorToVariant", "SerializeSparse", "SerializeManySparse", "HashTableV2", "AnonymousHashTable"
"""They make what a dataset may hold or capture, and nothing else tells what such a tensor is."""
INPUTS = "input_dataset", "input_datasets", "another_dataset", "data_input_datasets", "selector_input_dataset"
HOLDERS = "components", "other_arguments"
"""These may have datasets too: as elements, or captured by a function."""
# Their datasets cut up arrays, call a generator or copy to a device, which feedline would only make slower.
_INTERNAL = (
    "keras.src.trainers.data_adapters.",
    "keras.src.layers.",
    "tf_keras.src.engine.",
    "tensorflow.python.data.ops.multi_device_iterator_ops",
    "tensorflow.python.data.experimental.ops.prefetching_ops",
)


@dataclass(eq=False)
class History:
    """What the passes so far have found out about a stage, and done to it."""

    seed: int = field(default_factory=lambda: secrets.randbits(63))
    """For whatever the program gave no seed. A checkpoint holds it."""
    translated_from: list[Any] = field(default_factory=list)
    feed: Any = None
    refusal: str | None = None
    """Why feedline cannot serve its elements."""
    kept: str | None = None
    """Why it must stay on TensorFlow, with all that follows it."""
    first_run_on: Literal["feedline", "TensorFlow"] | None = None
    real_passes: int = 0
    replayed: Any = None
    """The same real stage, made again on top of a hand-off."""
    shards_by_data: bool | None = None


@dataclass(eq=False)
class Stage:
    op: str
    """Its name in `tf.raw_ops`."""
    arguments: dict[str, Any]
    """Inputs and attributes, by their names there. An input dataset is its variant tensor."""
    place: str
    title: str = ""
    """What the program called, which may have made several stages: `TFRecordDataset`, `map`."""
    internal: bool = False
    """Keras or TensorFlow made the pipeline for its own ends, or it is a hand-off already."""
    element_spec: Any = None
    """Unlike the operation's attributes, it says what the variants among the elements are."""
    translation: Any = None
    """Kept, so that a shuffle's epoch and a cache's rows last as long as the real stage."""
    history: History = field(default_factory=History)

    @property
    def inputs(self) -> list[Any]:
        """The variants of the input datasets."""
        given = [self.arguments[name] for name in INPUTS if name in self.arguments]
        return [variant for each in given for variant in (each if isinstance(each, list | tuple) else [each])]

    @property
    def held(self) -> list[Any]:
        """The variants of the other datasets that it reads."""
        given = [each for name in HOLDERS for each in self.arguments.get(name, ())]
        return [each for each in given if (stage := stage_of(each)) and "Dataset" in stage.op]


def stage_of(variant: Any) -> Stage | None:
    """None for a dataset that was made in a graph, or while feedline was not installed."""
    return getattr(variant, "_feedline_stage", None)


def wrap_op(op: str, wrapper: Callable[..., Any]) -> None:
    """Send TensorFlow's own calls of a raw operation through `wrapper`, whose first argument is the original."""
    raw = getattr(tf.raw_ops, op)
    wrap(sys.modules[raw.__module__], raw.__wrapped__.__code__.co_name, wrapper)


def is_internal(variant: Any) -> bool:
    stage = stage_of(variant)
    return hasattr(variant, "_feedline_hand_off") if stage is None else stage.internal


def _callers() -> list[FrameType]:
    """From the inside out, up to the first that is neither TensorFlow's nor feedline's."""
    frames: list[FrameType] = []
    frame: FrameType | None = sys._getframe(1)
    while frame := frame and frame.f_back:
        frames.append(frame)
        if not called_from([frame], ("tensorflow.", "feedline.")):
            break
    return frames


def called_from(frames: list[FrameType], modules: str | tuple[str, ...]) -> bool:
    return any(str(frame.f_globals.get("__name__")).startswith(modules) for frame in frames)


def _title(frames: list[FrameType]) -> str | None:
    if called_from(frames, ("tensorflow.python.distribute.", "tensorflow.python.data.ops.multi_device")):
        return "distribute"
    for frame in reversed(frames):
        if called_from([frame], "tensorflow.python.data."):
            name = frame.f_code.co_name
            name = type(frame.f_locals["self"]).__name__.lstrip("_") if name == "__init__" else name
            if name != "apply" and name[0].isalpha():
                return re.sub(r"(_v|V)\d$", "", name)
    return None


def _described(original: Callable[..., None], dataset: Any, variant_tensor: Any) -> None:
    original(dataset, variant_tensor)
    if (stage := stage_of(variant_tensor)) and stage.element_spec is None:
        with contextlib.suppress(AttributeError):  # A class may work it out only afterwards.
            stage.element_spec = dataset.element_spec


def _recorded(op: str, original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    variant = original(*arguments, **options)
    if state.active() and tf.executing_eagerly() and getattr(variant, "dtype", None) in (tf.variant, tf.resource):
        bound = inspect.signature(original).bind(*arguments, **options)
        bound.apply_defaults()
        frames = _callers()
        stage = variant._feedline_stage = Stage(op, bound.arguments, reporting.call_site(), _title(frames) or op)
        inputs = stage.inputs
        stage.internal = all(map(is_internal, inputs)) if inputs else called_from(frames, _INTERNAL)
    return variant


def start() -> None:
    wrap(tf.compat.v2.data.Dataset, "__init__", _described)
    for op in dir(tf.raw_ops):
        if op in _OPAQUE_VALUES or ("Dataset" in op and not op.startswith(("DatasetTo", "ReduceDataset"))):
            wrap_op(op, functools.partial(_recorded, op))
