"""`mindspore.context`. It chooses where a network runs, so without real MindSpore it only remembers."""

from __future__ import annotations

from typing import Any

from feedline._internal import choice
from feedline.compat.mindspore._failures import unsupported
from feedline.compat.mindspore._framework import forwarded, from_real

__all__ = [
    "GRAPH_MODE", "PYNATIVE_MODE", "ParallelMode", "get_auto_parallel_context", "get_context",
    "reset_auto_parallel_context", "set_auto_parallel_context", "set_context", "set_device",
]  # fmt: skip


class ParallelMode:
    STAND_ALONE, DATA_PARALLEL, HYBRID_PARALLEL = "stand_alone", "data_parallel", "hybrid_parallel"
    SEMI_AUTO_PARALLEL, AUTO_PARALLEL = "semi_auto_parallel", "auto_parallel"
    MODE_LIST = [STAND_ALONE, DATA_PARALLEL, HYBRID_PARALLEL, SEMI_AUTO_PARALLEL, AUTO_PARALLEL]  # noqa: RUF012


GRAPH_MODE, PYNATIVE_MODE = 0, 1
_options: dict[str, Any] = {"mode": PYNATIVE_MODE, "device_target": "CPU", "device_id": 0}
_PARALLEL_DEFAULTS = {
    "parallel_mode": ParallelMode.STAND_ALONE, "device_num": 1, "global_rank": 0, "full_batch": False,
    "dataset_strategy": "data_parallel", "pipeline_stages": 1, "grad_accumulation_step": 1, "gradients_mean": False,
    "gradient_fp32_sync": True, "loss_repeated_mean": True, "parameter_broadcast": False, "enable_alltoall": False,
    "enable_parallel_optimizer": False, "pipeline_interleave": False, "search_mode": "recursive_programming",
    "strategy_ckpt_load_file": "", "strategy_ckpt_save_file": "",
}  # fmt: skip
_parallel: dict[str, Any] = {}


@forwarded
def set_context(**options: Any) -> None:
    _options.update(options)


@forwarded
def get_context(attr_key: str) -> Any:
    if attr_key not in _options:
        raise unsupported(f"the context's {attr_key}")
    return _options[attr_key]


@forwarded
def set_device(device_target: str, device_id: int | None = None) -> None:
    _options.update(device_target=device_target, device_id=device_id or 0)


@forwarded
def set_auto_parallel_context(**options: Any) -> None:
    choice("parallel_mode", options.get("parallel_mode", ParallelMode.STAND_ALONE), (*ParallelMode.MODE_LIST,))
    for name, value in options.items():
        _parallel[name] = value
        # These two are one setting.
        if name == "full_batch":
            _parallel["dataset_strategy"] = "full_batch" if value else "data_parallel"
        elif name == "dataset_strategy":
            _parallel["full_batch"] = value == "full_batch"


@forwarded
def get_auto_parallel_context(attr_key: str) -> Any:
    if attr_key not in (known := {**_PARALLEL_DEFAULTS, **_parallel}):
        raise unsupported(f"the parallel context's {attr_key}")
    return known[attr_key]


@forwarded
def reset_auto_parallel_context() -> None:
    _parallel.clear()


__getattr__ = from_real("mindspore.context")
