"""Web servers. To fsspec every page is a file, every link an entry, and every failure a missing file."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from html.parser import HTMLParser
from typing import Any
from urllib.parse import quote, unquote, urljoin, urlsplit

import fsspec

from feedline._io.limits import LARGEST_LISTING, amount
from feedline._io.paths import child
from feedline._io.remote.client import Client, Info, Link, Page, Receiver, stated_version
from feedline._io.store import FileVersion
from feedline.errors import StoreError

_MOST_SKIPPED = 256 << 20
"""A server that ignores ranges sends all that lies before each one, so the cost grows with the square of the size."""


class WebClient(Client):
    has_links = True

    def _open(self) -> Any:
        return fsspec.filesystem(self.url.partition("://")[0]), self.url

    def _head(self, url: str) -> Info:
        try:
            return self.system.info(url)  # type: ignore[no-any-return]
        except FileNotFoundError as error:
            raise error.__cause__ or error  # noqa: B904

    def info(self) -> Info:
        info = self._head(self.url)
        return {**info, "type": "directory"} if self._is_index(info) else info

    def _is_index(self, info: Info) -> bool:
        path = urlsplit(self.url).path
        if info.get("mimetype") != "text/html" or path.lower().endswith((".html", ".htm")):
            return False
        if any(each.endswith("/") for each in (path or "/", urlsplit(info.get("url", "")).path)):
            return True
        # Not every server redirects to the name with a slash.
        return bool(self._get(child(self.url, ""), {}, _is_page))

    def _get(self, url: str, headers: dict[str, str], use: Callable[[Any], Awaitable[Any]]) -> Any:
        async def get() -> Any:
            options = dict(self.system.kwargs)
            options["headers"] = {**options.get("headers", {}), "Accept-Encoding": "identity", **headers}
            async with (await self.system.set_session()).get(self.system.encode_url(url), **options) as reply:
                return await use(reply)

        return fsspec.asyn.sync(self.system.loop, get)

    def page(self, start: str, token: str | None) -> Page:
        async def fetch(reply: Any) -> tuple[str, str]:
            reply.raise_for_status()
            if reply.content_type != "text/html" or (reply.content_length or 0) > LARGEST_LISTING:
                raise StoreError(f"{self.url} has no page that lists its files", "name them in a list")
            return str(reply.url), await reply.text(errors="replace")

        base, text = self._get(child(self.url, ""), {}, fetch)
        (links := _Links()).feed(text)
        here, found = urlsplit(base), {}
        for link in (urlsplit(urljoin(base, each)) for each in links.found):
            parent, _, name = link.path.removesuffix("/").rpartition("/")
            if name and link.netloc == here.netloc and unquote(parent) == unquote(here.path).rstrip("/"):
                found[_readable(name)] = {"type": "directory" if link.path.endswith("/") else "file"}
        return list(found.items()), None

    def link(self) -> Link | None:
        is_plain = not self.system.storage_options and "@" not in urlsplit(self.url).netloc
        return Link(str(self.system.encode_url(self.url))) if is_plain else None

    def _download(self, into: Receiver, expected: FileVersion | None) -> None:
        start, stop = into.start, into.stop
        unchecked, is_expected = bytearray(), False

        async def stream(reply: Any) -> None:
            nonlocal is_expected
            reply.raise_for_status()
            stated = re.fullmatch(r"bytes (\d+)-\d+/(\S+)", reply.headers.get("Content-Range", ""))
            whole = reply.status == 200 and not stated and reply.content_length != stop - start
            at = int(stated[1]) if stated else 0 if whole else start
            size = stated[2] if stated else reply.content_length if whole else None
            if not 0 <= start - at <= _MOST_SKIPPED:
                raise StoreError(
                    f"{self.url}: the server does not honour ranges, which a file of more than "
                    f"{amount(_MOST_SKIPPED)} needs",
                    "download it first",
                )
            is_expected = bool(
                expected and stated_version(reply.headers) == expected.inode and str(size) == str(expected.size)
            )
            while at < stop and (chunk := await reply.content.read(stop - at)):
                (into.add if is_expected else unchecked.extend)(chunk[max(start - at, 0) :])
                at += len(chunk)

        self._get(self.url, {"Range": f"bytes={start}-{stop - 1}"}, stream)
        if not is_expected:  # The reply does not say enough, or says it in other words than the first did.
            self._check(expected)
            into.add(memoryview(unchecked))


async def _is_page(reply: Any) -> bool:
    if reply.status not in (403, 404):
        reply.raise_for_status()
    # A script that sends data often calls it HTML, and answers whatever follows its name.
    return bool(reply.ok and (await reply.content.read(1024)).lstrip().startswith(b"<"))


def _readable(name: str) -> str:
    """As on a disk, so that it sorts and matches the same, but for what would mean something else in a URL."""
    try:
        return re.sub(r"[%?#/]", lambda found: quote(found[0], safe=""), unquote(name, errors="strict"))
    except UnicodeDecodeError:
        return name


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.found += [value for name, value in attrs if (tag, name) == ("a", "href") and value]
