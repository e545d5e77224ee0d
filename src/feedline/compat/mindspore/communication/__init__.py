"""`mindspore.communication`. Data programs import it even for one device; only real MindSpore can answer it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from feedline.compat.mindspore._failures import PipelineError, also_at, missing_from

__all__ = ["get_group_size", "get_rank", "init"]


def _passed_on(name: str) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        if (real := sys.modules.get("mindspore.communication")) is None:
            raise PipelineError(
                f"communication.{name} needs real MindSpore",
                "import it first, or give num_shards and shard_id yourself",
            )
        return getattr(real, name)(*arguments, **options)

    return call


init, get_rank, get_group_size = map(_passed_on, ("init", "get_rank", "get_group_size"))

also_at(sys.modules[__name__], f"{__name__}.management")
__getattr__ = missing_from("mindspore.communication")
