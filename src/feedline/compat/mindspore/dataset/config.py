"""`mindspore.dataset.config`. Settings that only tune MindSpore's engine are remembered, and change nothing."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any

from feedline._internal import choice, flag, settings, whole
from feedline.compat.mindspore import _seeds
from feedline.compat.mindspore._failures import missing_from


class ErrorSamplesMode(enum.IntEnum):
    """What `map` does about a row that it fails on."""

    RETURN = 0
    REPLACE = 1
    SKIP = 2


def set_seed(seed: int) -> None:
    _seeds.set_seed(seed)


def get_seed() -> int:
    return _seeds.DEFAULT_SEED if _seeds.chosen is None else _seeds.chosen


def _setting(name: str, value: Any, *others: str) -> tuple[Callable[..., None], Callable[[], Any]]:
    """A setter and a getter. The default gives the type, and `others` are the further choices for a str."""
    default = value

    def setter(*given: Any, **named: Any) -> None:
        nonlocal value
        new = (*given, *named.values(), default)[0]
        if isinstance(default, bool):
            value = flag(name, new)
        elif type(default) is int:
            value = whole(name, new, min(default, 1))
        elif type(new) is not type(default):
            raise TypeError(f"{name} must be a {type(default).__name__}; got {new!r:.60}")
        else:
            value = choice(name, new, (default, *others)) if others else new

    return setter, lambda: value


set_error_samples_mode, get_error_samples_mode = _setting("error_samples_mode", ErrorSamplesMode.RETURN)
set_prefetch_size, get_prefetch_size = _setting("prefetch_size", 16)
set_num_parallel_workers, get_num_parallel_workers = _setting(
    "num_parallel_workers", min(8, settings.undivided_threads)
)
set_auto_num_workers, get_auto_num_workers = _setting("auto_num_workers", False)
set_auto_offload, get_auto_offload = _setting("auto_offload", False)
set_autotune_interval, get_autotune_interval = _setting("autotune_interval", 0)
set_callback_timeout, get_callback_timeout = _setting("callback_timeout", 60)
set_debug_mode, get_debug_mode = _setting("debug_mode", False)
set_dynamic_shape, get_dynamic_shape = _setting("dynamic_shape", False)
set_enable_autotune, get_enable_autotune = _setting("enable_autotune", False)
set_enable_shared_mem, get_enable_shared_mem = _setting("enable_shared_mem", True)
set_enable_watchdog, get_enable_watchdog = _setting("enable_watchdog", True)
set_fast_recovery, get_fast_recovery = _setting("fast_recovery", True)
set_monitor_sampling_interval, get_monitor_sampling_interval = _setting("monitor_sampling_interval", 1000)
set_multiprocessing_start_method, get_multiprocessing_start_method = _setting(
    "multiprocessing_start_method", "fork", "spawn"
)
set_multiprocessing_timeout_interval, get_multiprocessing_timeout_interval = _setting(
    "multiprocessing_timeout_interval", 300
)
set_numa_enable, get_numa_enable = _setting("numa_enable", False)
set_sending_batches, _ = _setting("sending_batches", 0)
set_video_backend, get_video_backend = _setting("video_backend", "CPU", "Ascend")
_iterator_mode = {"do_copy": False, "parallel_convert": False}


def set_iterator_mode(do_copy: bool = False, parallel_convert: bool = False) -> None:
    _iterator_mode.update(do_copy=flag("do_copy", do_copy), parallel_convert=flag("parallel_convert", parallel_convert))


def get_iterator_mode() -> dict[str, bool]:
    return dict(_iterator_mode)


__all__ = ["ErrorSamplesMode", *(name for name in dir() if name.startswith(("get_", "set_")))]
__getattr__ = missing_from("mindspore.dataset.config")
