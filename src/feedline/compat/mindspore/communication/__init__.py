"""`mindspore.communication`. Data programs import it even for one device; only real MindSpore can answer it."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import Any

from feedline.compat.mindspore._failures import PipelineError, also_at
from feedline.compat.mindspore._framework import from_real, installed

__all__ = ["get_group_size", "get_rank", "init"]


def _passed_on(name: str) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        if "mindspore.communication" not in sys.modules and not installed():
            raise PipelineError(
                f"communication.{name} needs real MindSpore",
                "install it, or give num_shards and shard_id yourself",
            )
        return getattr(importlib.import_module("mindspore.communication"), name)(*arguments, **options)

    return call


init, get_rank, get_group_size = map(_passed_on, ("init", "get_rank", "get_group_size"))

also_at(sys.modules[__name__], f"{__name__}.management")
__getattr__ = from_real("mindspore.communication")
