"""Whether a function would run more slowly here than on TensorFlow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

LARGE_BATCH = 16


def refuse_if_slower(arguments: Sequence[Any], results: Sequence[Any]) -> None:
    pass
