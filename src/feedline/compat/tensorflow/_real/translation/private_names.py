"""All that translation needs of TensorFlow and that has no public name."""

from __future__ import annotations

from typing import Any

from tensorflow.python.framework import config, op_def_registry


def definition_of(op: str) -> Any:
    return op_def_registry.get(op)


def graph_of(function: str, caller: Any) -> Any:
    """The graph of a function that a node of `caller` names."""
    return caller._get_function(function).graph


def ops_are_deterministic() -> bool:
    return bool(config.is_op_determinism_enabled())
