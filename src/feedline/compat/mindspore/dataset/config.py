"""`mindspore.dataset.config`. Settings that only tune MindSpore's engine are remembered, and change nothing."""

from __future__ import annotations

from feedline._plan.arguments import whole
from feedline._settings import settings
from feedline.compat.mindspore import _seeds
from feedline.compat.mindspore._failures import missing_from

_values = {"num_parallel_workers": min(8, settings.threads), "prefetch_size": 16}


def set_seed(seed: int) -> None:
    _seeds.choose(seed)


def get_seed() -> int:
    return _seeds.DEFAULT_SEED if _seeds.chosen is None else _seeds.chosen


def set_num_parallel_workers(num: int) -> None:
    _values["num_parallel_workers"] = whole("num", num, 1)


def get_num_parallel_workers() -> int:
    return _values["num_parallel_workers"]


def set_prefetch_size(size: int) -> None:
    _values["prefetch_size"] = whole("size", size, 1)


def get_prefetch_size() -> int:
    return _values["prefetch_size"]


__getattr__ = missing_from("mindspore.dataset.config")
