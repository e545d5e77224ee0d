"""What a block of Examples holds under each key, before any schema is applied."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from feedline._columns.column import Array, Ragged, row_objects
from feedline._core import example

NO_KIND, BYTES, FLOAT, INT64 = range(4)
KIND_NAMES = ("no kind", "bytes", "float32", "int64")
LIST_PREFIX = "feature_lists/"
"""Before a key, it names the feature list even where the context has the same key."""

_DTYPES = (np.float64, object, np.float32, np.int64)


@dataclass(slots=True)
class Features:
    """Some features: the row, kind and length of each, and the values of each kind end to end."""

    rows: Array
    kinds: Array
    lengths: Array
    values: dict[int, Array]

    def of_kind(self, kind: int) -> tuple[Array, Ragged]:
        """Which of the features have that kind, and their values."""
        which = np.flatnonzero(self.kinds == kind)
        values = self.values[kind] if kind in self.values else np.empty(0, _DTYPES[kind])
        return which, Ragged.from_lengths(values, self.lengths[which])

    def present_kinds(self) -> list[int]:
        return np.flatnonzero(np.bincount(self.kinds)).tolist()

    def where(self, mask: Array) -> Features:
        if mask.all():
            return self
        values = {}
        for kind, stored in self.values.items():
            own = self.kinds == kind
            values[kind] = stored[np.repeat(mask[own], self.lengths[own])]
        return Features(self.rows[mask], self.kinds[mask], self.lengths[mask], values)

    def arrays(self) -> Array:
        """An object column of each feature as stored."""
        arrays = np.empty(len(self.rows), object)
        for kind in self.present_kinds():
            which, values = self.of_kind(kind)
            arrays[which] = row_objects(values)
        return arrays


@dataclass(slots=True)
class FeatureLists:
    """Some feature lists: the row and number of steps of each, and all the steps end to end."""

    rows: Array
    counts: Array
    steps: Features

    def where(self, mask: Array) -> FeatureLists:
        return FeatureLists(self.rows[mask], self.counts[mask], self.steps.where(np.repeat(mask, self.counts)))


class RawFeatures:
    """One native pass over some payloads. Rows are numbered without the malformed ones."""

    def __init__(
        self, data: Array, starts: Array, sizes: Array, request: example.Request, framed: bool = False
    ) -> None:
        found = example.decode(data, starts, sizes, request, framed)
        self.columns = found[0]
        """Those that the request asked for, and that the core could finish. The rest knows nothing of their keys."""
        self.uniform = found[1]
        """The values of each key that has one kind and one length in every row, which is the usual case."""
        self._features, self._lists, self.malformed, self.has_feature_lists, self.has_unknown_fields = found[2:]
        self.length = len(starts) - len(self.malformed)

    @property
    def is_finished(self) -> bool:
        """Whether `columns` is all there is."""
        return not (self.uniform or self._features or self._lists or self.malformed)

    @property
    def keys(self) -> set[str]:
        return {*self.uniform, *self._features, *self._lists}

    def count_entries(self) -> int:
        """How many times a row has a key."""
        numbers = sum(len(found[0]) for found in self._features.values())
        numbers += sum(len(found[2]) for found in self._lists.values())
        return (len(self.columns) + len(self.uniform)) * self.length + numbers // 3

    def features(self, key: str) -> Features | None:
        if key in self._features:
            return _features(*self._features[key])
        if key not in self.uniform:
            return None
        values, rows = self.uniform[key], self.length
        kind = INT64 if values.dtype == np.int64 else FLOAT if values.dtype == np.float32 else BYTES
        return Features(np.arange(rows), np.full(rows, kind), np.full(rows, len(values) // rows), {kind: values})

    def lists(self, key: str) -> FeatureLists | None:
        if key not in self._lists:
            return None
        entries, values, lists = self._lists[key]
        return FeatureLists(lists[::3], lists[2::3], _features(entries, values))


def _features(entries: Array, values: dict[int, Array]) -> Features:
    return Features(entries[::3], entries[1::3], entries[2::3], values)
