"""Running work as Ray tasks. Ray places them, and runs again those whose worker or node is lost."""

from __future__ import annotations

import contextlib
import logging
import os
import socket
import urllib.parse
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from feedline._extras import require
from feedline.errors import FeedlineError, FeedlineWarning

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_RETRIES = 3
_SECONDS_TO_CONNECT = _SECONDS_TO_STOP = 10


@contextlib.contextmanager
def connected(address: str) -> Iterator[None]:
    """A process that has already joined a cluster stays with that one, and is left connected."""
    require("ray", "running on a cluster")
    import ray

    with contextlib.ExitStack() as cleanup:
        try:
            if address not in ("auto", "local"):
                _probe(address)
            if not ray.is_initialized():
                ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
                cleanup.callback(ray.shutdown)
        except (OSError, RuntimeError, ValueError) as error:
            raise FeedlineError(f"cannot join a Ray cluster at {address}: {_last_line(error)}") from None
        yield


def _probe(address: str) -> None:
    """Ray itself goes on trying a dead address for minutes."""
    head = urllib.parse.urlsplit(address if "://" in address else f"//{address}")
    if not head.hostname or not head.port:
        raise ValueError("give HOST:PORT, or auto")
    socket.create_connection((head.hostname, head.port), _SECONDS_TO_CONNECT).close()


def run_tasks(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """The results in order, with their warnings and errors as if the function had run here. It may run twice."""
    import ray

    task, shared = ray.remote(max_retries=_RETRIES)(_attempt), ray.put(function)
    pending = [task.remote(shared, item) for item in items][::-1]
    try:
        while pending:
            result, messages = ray.get(pending[-1])
            pending.pop()
            for message in messages:
                warnings.warn(message, stacklevel=1)
            yield result
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except ray.exceptions.RayError as error:
        raise FeedlineError(f"Ray could not finish a task in {_RETRIES + 1} attempts: {_last_line(error)}") from None
    finally:
        # Nothing may still be writing when the caller clears up.
        for each in pending:
            ray.cancel(each, force=True)
        if pending:
            ray.wait(pending, num_returns=len(pending), timeout=_SECONDS_TO_STOP)


def _attempt(function: Callable[[Any], Any], item: Any) -> tuple[Any, list[Any]]:
    # Ray gives a task one core. The worker may go on to the user's own tasks.
    with contextlib.ExitStack() as cleanup, warnings.catch_warnings(record=True) as caught:
        if "FEEDLINE_THREADS" not in os.environ:
            os.environ["FEEDLINE_THREADS"] = "1"
            cleanup.callback(os.environ.pop, "FEEDLINE_THREADS")
        return function(item), [each.message for each in caught if each.category is FeedlineWarning]


def _last_line(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2]
