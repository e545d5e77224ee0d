"""Whether an object has a known content, by the checksums that its store states."""

from __future__ import annotations

import base64
import re

from feedline._io.remote.client import stated_version
from feedline._io.remote.requests import request
from feedline._io.store import FileVersion


def has_content(url: str, version: FileVersion, md5: str, parts_tag: str) -> bool | None:
    """None if the store does not tell. `parts_tag` is the ETag that S3 gives after an upload in parts."""
    if version.inode in [stated_version({"ETag": f'"{tag}"'}) for tag in (md5, parts_tag)]:
        return True
    info = request(url, lambda client: client.info())
    if stated := info.get("md5Hash"):  # Google Cloud Storage.
        return base64.b64decode(stated).hex() == md5
    # With some kinds of encryption an ETag only looks like a checksum. Denying a sound copy just costs time.
    comparable = rf"[0-9a-f]{{32}}(-{parts_tag.partition('-')[2]})?"
    tag = str(info.get("ETag") or "").strip('"')
    return tag in (md5, parts_tag) if re.fullmatch(comparable, tag) else None
