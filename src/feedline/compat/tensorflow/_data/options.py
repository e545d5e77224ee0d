"""`tf.data.Options`. They tune TensorFlow's engine, so here they are kept and merged, and change no element."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from typing import Any, ClassVar

AutoShardPolicy = enum.IntEnum("AutoShardPolicy", {"OFF": -1, "AUTO": 0, "FILE": 1, "DATA": 2, "HINT": 3})
ExternalStatePolicy = enum.Enum("ExternalStatePolicy", "WARN IGNORE FAIL", start=0)
AutotuneAlgorithm = enum.Enum(
    "AutotuneAlgorithm", "DEFAULT HILL_CLIMB GRADIENT_DESCENT MAX_PARALLELISM STAGE_BASED", start=0
)


class OptionGroup:
    _kinds: ClassVar[dict[str, type]]
    _defaults: ClassVar[dict[str, Any]] = {}
    _aliases: ClassVar[dict[str, str]] = {}

    def __init__(self) -> None:
        for name, kind in self._kinds.items():
            vars(self)[name] = kind() if issubclass(kind, OptionGroup) else self._defaults.get(name)

    def __getattr__(self, name: str) -> Any:
        if name not in self._aliases:
            raise AttributeError(f"{type(self).__name__} has no option {name!r}")
        return vars(self)[self._aliases[name]]

    def __setattr__(self, name: str, value: Any) -> None:
        getattr(self, name)
        name = self._aliases.get(name, name)
        if not isinstance(value, self._kinds[name]):
            raise TypeError(f"the option {name} must be a {self._kinds[name].__name__}; got {value!r:.60}")
        vars(self)[name] = value

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(self) == vars(other)

    def _update(self, other: OptionGroup) -> None:
        for name, value in vars(other).items():
            if isinstance(value, OptionGroup):
                vars(self)[name]._update(value)
            elif value != self._defaults.get(name):
                vars(self)[name] = value


def _of(kind: type, names: str) -> dict[str, type]:
    return dict.fromkeys(names.split(), kind)


class AutotuneOptions(OptionGroup):
    _kinds = _of(int, "cpu_budget ram_budget initial_parallelism min_parallelism") | _of(bool, "enabled")
    _kinds |= _of(AutotuneAlgorithm, "autotune_algorithm")


class DistributeOptions(OptionGroup):
    _kinds = _of(AutoShardPolicy, "auto_shard_policy") | _of(int, "num_devices")
    _defaults: ClassVar = {"auto_shard_policy": AutoShardPolicy.AUTO}


class OptimizationOptions(OptionGroup):
    _kinds = _of(
        bool,
        "apply_default_optimizations filter_fusion filter_parallelization inject_prefetch map_and_batch_fusion "
        "map_and_filter_fusion map_fusion map_parallelization noop_elimination parallel_batch "
        "seq_interleave_prefetch shuffle_and_repeat_fusion",
    )


class ServiceOptions(OptionGroup):
    _kinds = _of(bool, "pinned")


class ThreadingOptions(OptionGroup):
    _kinds = _of(int, "max_intra_op_parallelism private_threadpool_size")


class Options(OptionGroup):
    _kinds: ClassVar = {
        **_of(bool, "deterministic experimental_slack experimental_symbolic_checkpoint experimental_warm_start"),
        "autotune": AutotuneOptions,
        "dataset_name": str,
        "experimental_distribute": DistributeOptions,
        "experimental_external_state_policy": ExternalStatePolicy,
        "experimental_optimization": OptimizationOptions,
        "experimental_service": ServiceOptions,
        "framework_type": list,
        "threading": ThreadingOptions,
    }
    _aliases: ClassVar = {"experimental_deterministic": "deterministic", "experimental_threading": "threading"}

    def merge(self, options: Options) -> Options:
        """New options, in which those that the argument sets win."""
        return merged([self, options])


def merged(all_options: Iterable[Options]) -> Options:
    result = Options()
    for options in all_options:
        if not isinstance(options, Options):
            raise TypeError(f"expected tf.data.Options; got {options!r:.60}")
        result._update(options)
    return result
