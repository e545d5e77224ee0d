"""Loose files, for `inspect`, `convert` and the like."""

from __future__ import annotations

from feedline._protocols.adapter import FormatAdapter


class FilesAdapter(FormatAdapter):
    """It claims nothing, as any file would do, and so must be asked for by name."""

    title = "files"

    def codecs(self, path: str) -> set[str]:
        return set()
