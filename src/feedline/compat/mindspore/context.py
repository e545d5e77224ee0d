"""`mindspore.context`. It chooses where a network runs, which no data pipeline depends on, so it only remembers."""

from __future__ import annotations

from typing import Any

from feedline.compat.mindspore._failures import missing_from, unsupported

__all__ = ["GRAPH_MODE", "PYNATIVE_MODE", "get_context", "set_context"]

GRAPH_MODE, PYNATIVE_MODE = 0, 1
_options: dict[str, Any] = {"mode": PYNATIVE_MODE, "device_target": "CPU", "device_id": 0}


def set_context(**options: Any) -> None:
    _options.update(options)


def get_context(attr_key: str) -> Any:
    if attr_key not in _options:
        raise unsupported(f"the context's {attr_key}")
    return _options[attr_key]


def set_device(device_target: str, device_id: int | None = None) -> None:
    set_context(device_target=device_target, device_id=device_id or 0)


__getattr__ = missing_from("mindspore.context")
