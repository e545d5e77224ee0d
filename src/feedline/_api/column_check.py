"""Noticing a misspelt name in `columns=`, where no schema or header says which names there are."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection

from feedline._io.paths import describe_files
from feedline._protocols.block_sizer import BlockSizer
from feedline._protocols.source import ScanSource, Source
from feedline.errors import FeedlineError, MissingColumnWarning

_SAMPLED_RECORDS = 1000


def warn_of_missing(source: Source, columns: Collection[str], keys_in_first: Callable[[int], Collection[str]]) -> None:
    """Warn of each column that none of the first records has. Usually the very first one has them all."""
    try:
        if set(columns) <= set(keys_in_first(1)):
            return
        keys = keys_in_first(_SAMPLED_RECORDS)
    except FeedlineError:
        return  # It is raised when its row is due.
    import difflib

    for name in (name for name in columns if keys and name not in keys):
        near = difflib.get_close_matches(name, keys, 1)
        hint = f"did you mean {near[0]!r}? If" if near else f"they have {sorted(keys)!r:.200}. If"
        cause = f"{describe_files(source.paths)}: none of the first records has the column {name!r}"
        warnings.warn(
            MissingColumnWarning(cause, f"{hint} it is only rare, give it a default in a schema"), stacklevel=3
        )


def scanned_keys(source: ScanSource, records: int) -> set[str]:
    """The columns of the first records, and of those that are read along with them."""
    keys: set[str] = set()
    for chunk in (chunk for part in range(source.count_parts()) for chunk in source.scan(part, None, BlockSizer(1))):
        for block in chunk.load():
            keys.update(block.columns)
            records -= len(block)
        if records <= 0:
            break
    return keys
