"""Ranged GETs on the calling thread, straight into a buffer. A store's own client takes several times the CPU.

This never raises, and never logs, as a link may be signed. What it leaves undone is for that client to do or explain.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import http.client
import os
import re
import ssl
import time
from collections import defaultdict, deque
from urllib.parse import urlsplit

from feedline._io.remote.client import Client, Link, Receiver, stated_version
from feedline._io.store import FileVersion

_MOST_LINKS = 4096
# S3 closes a connection that has been idle for some 20 seconds.
_IDLE_SECONDS = 10
_PAUSE_SECONDS, _PAUSE_FOR_A_SECOND_LOST = 30, 20

_idle: defaultdict[tuple[str, ...], deque[tuple[float, http.client.HTTPConnection]]] = defaultdict(deque)
_paused: dict[str, float] = {}
"""For each bucket or host that would not serve a link, until when none is tried."""


def download(client_type: type[Client], url: str, expected: FileVersion, into: Receiver) -> None:
    """Add what one request brings of that version."""
    place, began = url.split("/")[2], time.monotonic()
    if into.start == into.stop or not client_type.has_links or began < _paused.get(place, 0):
        return
    try:
        link = _link(url, time.time() // (Link.SECONDS // 3), client_type)  # type: ignore[arg-type]
        if link is None or _get(link, expected, into):
            return
    except (ConnectionError, http.client.HTTPException):
        return
    except Exception:
        pass
    _paused[place] = began + _PAUSE_SECONDS + _PAUSE_FOR_A_SECOND_LOST * (time.monotonic() - began)


@functools.lru_cache(_MOST_LINKS)
def _link(url: str, period: float, client_type: type[Client]) -> Link | None:
    """It is made anew in each `period`, long before it or its credentials expire."""
    return client_type(url).link()


def _get(link: Link, expected: FileVersion, into: Receiver) -> bool:
    """Whether links are worth trying again."""
    parts, wanted = urlsplit(link.url), f"{into.start}-{into.stop - 1}"
    idle = _idle[parts.scheme, parts.netloc, link.certificates]
    with contextlib.ExitStack() as unless_kept:
        connection = _take(idle) or _connect(link)
        unless_kept.callback(connection.close)
        target = parts.path + f"?{parts.query}" * bool(parts.query)
        connection.request("GET", target, headers={"Range": f"bytes={wanted}", "User-Agent": "feedline"})
        with connection.getresponse() as reply:
            is_wanted = re.fullmatch(rf"bytes {into.start}-\d+/{expected.size}", reply.getheader("Content-Range", ""))
            if reply.status != 206 or not is_wanted or reply.getheader("Content-Encoding", "identity") != "identity":
                return reply.status >= 500
            if stated_version(reply.headers) != expected.inode:  # type: ignore[arg-type]
                return False
            into.read_from(reply.readinto)
            if into.start == into.stop and not reply.read(1):
                unless_kept.pop_all()
                idle.append((time.monotonic(), connection))
    return True


def _take(idle: deque[tuple[float, http.client.HTTPConnection]]) -> http.client.HTTPConnection | None:
    with contextlib.suppress(IndexError):
        while True:
            since, connection = idle.pop()
            if time.monotonic() - since < _IDLE_SECONDS:
                return connection
            connection.close()
    return None


def _connect(link: Link) -> http.client.HTTPConnection:
    if (parts := urlsplit(link.url)).scheme == "http":
        return http.client.HTTPConnection(parts.netloc, timeout=link.timeout)
    return http.client.HTTPSConnection(parts.netloc, timeout=link.timeout, context=_context(link.certificates))


@functools.cache
def _context(certificates: str) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=certificates or None)


def _close_idle() -> None:
    """In a forked child this closes just its own descriptors."""
    while _idle:
        for _, connection in list(_idle.popitem()[1]):
            connection.close()


atexit.register(_close_idle)
os.register_at_fork(after_in_child=_close_idle)
