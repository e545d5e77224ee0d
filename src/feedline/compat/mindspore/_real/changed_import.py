"""Joining the layer to real MindSpore, once a program has both: each then takes the other's objects."""

from __future__ import annotations

import inspect
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import mindspore as ms
import numpy as np

from feedline._internal import wrap
from feedline.compat.mindspore import _framework, _seeds
from feedline.compat.mindspore import dataset as layer
from feedline.compat.mindspore._real.conversion import converted
from feedline.compat.mindspore.common import _tensor, dtype
from feedline.compat.mindspore.dataset import _base

_PACKAGE = f"{_framework.PREFIX}mindspore"
_PUBLIC = _PACKAGE, f"{_PACKAGE}.common", f"{_PACKAGE}.common.dtype"


def join() -> None:
    _framework.real = ms
    _share_settings()
    _replace_stand_ins()
    for module in layer, layer.vision, layer.transforms, layer.text:
        for kind in {each for each in vars(module).values() if isinstance(each, type)}:
            if kind.__module__.startswith(_PACKAGE) and inspect.isfunction(kind.__init__):  # type: ignore[misc]
                wrap(kind, "__init__", _with_converted)
    wrap(layer.Dataset, "map", _with_converted)
    wrap(layer.MappableDataset, "add_sampler", _with_converted)
    for kind in layer.MappableDataset, _base._Concat:
        wrap(kind, "use_sampler", _with_converted)
    # What a Model and its callbacks ask of a dataset.
    for name, value in {"input_indexs": (), "device_que": _device_que, "to_json": _to_json}.items():
        setattr(layer.Dataset, name, value)


def _with_converted(original: Callable[..., Any], self: Any, *arguments: Any, **options: Any) -> Any:
    return original(self, *map(converted, arguments), **{name: converted(value) for name, value in options.items()})


def _share_settings() -> None:
    def heard(original: Callable[..., Any], config: Any, seed: int) -> None:
        original(config, seed)
        _seeds.choose(seed)
        if seed == _seeds.DEFAULT_SEED:  # To MindSpore, that is no seed.
            _seeds.chosen = None

    if (seed := ms.dataset.config.get_seed()) != _seeds.DEFAULT_SEED:
        _seeds.choose(seed)
    # The program has drawn from these since it set its seed.
    python_state, numpy_state = random.getstate(), np.random.get_state()
    while _framework.settings_made:
        _framework.settings_made.pop(0)()
    random.setstate(python_state)
    np.random.set_state(numpy_state)
    # Every way to set the seed ends here, even a function that the program has imported by name already.
    wrap(type(ms.dataset.config._config), "set_seed", heard)


def _real_type(own: dtype.Type) -> Any:
    return ms.bool_ if own._name == "bool" else getattr(ms.common.dtype, own._name)


def _real_value(value: Any) -> Any:
    if type(value) is dtype.Type:
        return _real_type(value)
    if type(value) is _tensor.Tensor:
        return ms.Tensor(value.asnumpy())
    return ms.Tensor if value is _tensor.Tensor else value


def _replace_stand_ins() -> None:
    """Real operations check types in C++, so names that the program has bound to the layer's get the real objects."""
    for name, module in list(sys.modules.items()):
        if name in _PUBLIC or name.partition(".")[0] not in ("feedline", "mindspore", "numpy"):
            names = object.__getattribute__(module, "__dict__") if inspect.ismodule(module) else {}
            names.update({key: new for key, old in list(names.items()) if (new := _real_value(old)) is not old})
    sys.modules[_PACKAGE].tensor = ms.tensor  # type: ignore[attr-defined]

    def compare(original: Callable[..., bool], self: Any, other: Any) -> bool:
        return original(self, _real_value(other))

    kinds = {kind for own in dtype._BY_NAME.values() for kind in type(_real_type(own)).__mro__[:-2]}
    for kind in kinds:
        for name in {"__eq__", "__ne__"} & set(vars(kind)):
            wrap(kind, name, compare)
    if _tensor.Tensor._any_made:
        wrap(ms.nn.Cell, "__call__", _with_real_values)


def _with_real_values(original: Callable[..., Any], /, *inputs: Any, **named: Any) -> Any:
    """Tensors from before the import may be anywhere, such as in a list of batches."""
    return original(*map(_real_value, inputs), **named)


class _Epochs:
    """The source of a real dataset, which asks for an epoch at a time."""

    def __init__(self, dataset: layer.Dataset) -> None:
        self._dataset, self._rows = dataset, dataset.create_tuple_iterator(output_numpy=True)

    def __len__(self) -> int:
        return self._dataset.get_dataset_size()

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        self._rows.stop()
        return map(tuple, self._rows)


def _device_que(dataset: layer.Dataset, *arguments: Any, **options: Any) -> Any:
    """Only MindSpore's own engine can fill a device's queue, so sink mode goes through a real dataset."""
    real = ms.dataset.GeneratorDataset(_Epochs(dataset), dataset.get_col_names(), shuffle=False)
    if hasattr(dataset, "__total_batch__"):
        real.__total_batch__ = dataset.__total_batch__
    return real.device_que(*arguments, **options)


def _to_json(dataset: layer.Dataset, filename: str = "") -> NoReturn:
    """`SummaryCollector` goes on without the pipeline's graph if the error is of this type."""
    raise TypeError("feedline's datasets cannot be serialized; run the original program with `feedline run` for that")
