"""The layer's equivalents of real enums, samplers and transforms."""

from __future__ import annotations

import enum
import inspect
import json
import threading
from typing import Any

import mindspore.dataset as real
from mindspore.dataset.transforms.py_transforms_util import FuncWrapper, Implementation

from feedline._internal import derive_seed
from feedline.compat.mindspore import _seeds
from feedline.compat.mindspore import dataset as layer
from feedline.compat.mindspore.dataset._operation import TensorOperation

_MODULES = {"vision": layer.vision, "transforms": layer.transforms, "text": layer.text, "engine": layer}
_KEPT_AS = {"Resize": {"size": "py_size"}, "RandomRotation": {"center": "py_center"}}
"""Arguments that MindSpore keeps under another name."""
_ALSO_RANDOM = {
    "AutoAugment", "RandAugment", "TrivialAugmentWide", "UniformAugment", "BoundingBoxAugment", "CutOut", "CutMixBatch",
    "MixUpBatch", "FrequencyMasking", "TimeMasking", "MaskAlongAxisIID", "Dither", "GriffinLim", "InverseMelScale",
}  # fmt: skip
set_engine_seed = type(real.config._config).set_seed
"""Unlike the public function, it leaves Python's generators alone."""


def is_real(value: Any) -> bool:
    return type(value).__module__.startswith("mindspore.dataset.")


def real_name(transform: Any) -> str:
    """That of the real class from which it derives, if any."""
    return next((kind.__name__ for kind in type(transform).__mro__ if kind.__module__.startswith("mindspore.")), "")


def runs_in_cpp(transform: Any) -> bool:
    in_python = getattr(transform, "implementation", None) == Implementation.PY
    return bool(real_name(transform)) and callable(transform) and hasattr(transform, "parse") and not in_python


def is_random(transform: Any) -> bool:
    """Whether it draws in C++."""
    name = real_name(transform)
    return runs_in_cpp(transform) and (name.startswith("Random") or name in _ALSO_RANDOM)


class _SeededByRow(TensorOperation):
    """Outside its own pipelines, a real transform starts from the seed for every call. So each gets another."""

    _lock = threading.Lock()

    def __init__(self, transform: Any) -> None:
        self._transform, self.__name__ = transform, real_name(transform)

    def _apply(self, *values: Any) -> Any:
        if real.config.get_seed() == _seeds.DEFAULT_SEED:
            return self._transform(*values)
        with self._lock:
            seed = real.config.get_seed()
            set_engine_seed(real.config._config, self._key_source(values)(derive_seed(self.__name__)) % 2**32)
            try:
                return self._transform(*values)
            finally:
                set_engine_seed(real.config._config, seed)


class _UsersSampler(layer.Sampler):
    def __init__(self, sampler: Any) -> None:
        super().__init__(sampler.num_samples)
        self._sampler, self.child_sampler = sampler, converted(sampler.get_child())

    def __iter__(self) -> Any:
        self._sampler.dataset_size = self.dataset_size
        return iter(self._sampler)

    def reset(self) -> None:
        self._sampler.reset()


def converted(value: Any) -> Any:
    """An argument for the layer. What has no equivalent stays as it is: a real transform is a function too."""
    if type(value) in (list, tuple) and value and (is_real(value[0]) or callable(value[0])):
        return type(value)(map(converted, value))
    if type(value).__module__ == "mindspore._c_dataengine":
        return _held(value)
    if isinstance(value, FuncWrapper):
        return value.transform
    if isinstance(value, real.Sampler):
        return _UsersSampler(value)
    if not is_real(value) or isinstance(value, real.Dataset):
        return value
    if isinstance(value, enum.Enum):
        return getattr(_kind(value), value.name, value)
    if isinstance(value, real.text.Vocab):
        return layer.text.Vocab.from_dict(value.vocab())
    if isinstance(value, real.Schema):
        schema = layer.Schema()
        schema.from_json(json.loads(value.to_json()))
        return schema
    return equivalent(value) or (_SeededByRow(value) if is_random(value) else value)


def _held(value: Any) -> Any:
    """Transforms keep some arguments as objects of MindSpore's engine."""
    if type(value).__name__ == "Tensor":
        return array if (array := value.as_array()).ndim else array.item()
    return value.as_list() if type(value).__name__ == "TensorShape" else value


def _kind(value: Any) -> Any:
    module = _MODULES.get(type(value).__module__.split(".")[2])
    return getattr(module, type(value).__name__, None)


def equivalent(value: Any) -> Any:
    """The layer's object of the same name, made from the attributes in which the real one keeps its arguments."""
    if not is_real(value) or (kind := _kind(value)) is None:
        return None
    kept_as = _KEPT_AS.get(kind.__name__, {})
    try:
        names = list(inspect.signature(type(value).__init__).parameters)[1:]
        names = [name for name in names if name != "num_class"]  # PKSampler takes only None, and does not keep it.
        made = kind(**{name: converted(getattr(value, kept_as.get(name, name))) for name in names})
    except (AttributeError, TypeError, ValueError, NotImplementedError):
        return None
    if (child := getattr(value, "child_sampler", None)) is not None:
        made.add_child(converted(child))
    return made
