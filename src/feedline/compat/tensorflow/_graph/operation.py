"""What a 1.x program runs for its effect alone."""

from __future__ import annotations

from typing import Any

from feedline.compat.tensorflow._graph import scope
from feedline.compat.tensorflow._graph.tensor import Tensor


class Operation:
    """Running it works out its tensors, and gives None."""

    def __init__(self, *tensors: Tensor) -> None:
        self.tensors = tensors

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        Tensor._evaluate(self, feed_dict, session)


def acted(effect: Tensor) -> Operation | None:
    """What a function that only has an effect returns: in a 1.x graph, that is yet to be run."""
    return Operation(effect) if scope.symbolic() and scope.thread.recorder is None else None
