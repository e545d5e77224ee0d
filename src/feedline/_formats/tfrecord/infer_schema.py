"""What the records of some files hold, and the schema that follows from it."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from feedline._columns.column import Array
from feedline._columns.schema import Field, Schema, type_string
from feedline._core import example
from feedline._formats.tfrecord import raw_features as raw
from feedline.errors import SchemaError


@dataclass
class FeatureSummary:
    """One key. For a feature list, kinds and lengths are those of its steps."""

    kinds: set[str] = dataclasses.field(default_factory=set)
    """Among "bytes", "float32" and "int64"."""
    present: int = 0
    """The records that have the key."""
    no_kind: int = 0
    """The features, or steps, that have no kind. Their length is 0."""
    values: int = 0
    min_length: int = 0
    max_length: int = 0
    is_list: bool = False
    min_steps: int = 0
    max_steps: int = 0
    _features: int = 0
    _kinds_with_values: set[str] = dataclasses.field(default_factory=set)

    def add(self, found: raw.Features | raw.FeatureLists) -> None:
        earlier, self.present = self.present, self.present + len(found.rows)
        if isinstance(found, raw.FeatureLists):
            self.min_steps, self.max_steps = _widen(self.min_steps, self.max_steps, earlier, found.counts)
            self.is_list = True
            found = found.steps
        self.min_length, self.max_length = _widen(self.min_length, self.max_length, self._features, found.lengths)
        self._features += len(found.rows)
        self.values += int(found.lengths.sum())
        self.no_kind += int(np.count_nonzero(found.kinds == raw.NO_KIND))
        self.kinds.update(raw.KIND_NAMES[kind] for kind in found.present_kinds() if kind != raw.NO_KIND)
        self._kinds_with_values.update(raw.KIND_NAMES[kind] for kind, values in found.values.items() if len(values))

    def field(self, name: str, records: int) -> Field:
        """The narrowest field that all of `records` records fit. Where some lack the key, its default is empty."""
        hint = "Read without a schema, or write a schema that leaves it out"
        if len(self._kinds_with_values) > 1:
            kinds = " in some places and ".join(sorted(self._kinds_with_values))
            raise SchemaError(f"feature {name!r} is {kinds} in others, so no one type fits it", hint)
        always = self.present == records
        length = self.max_length if self.min_length == self.max_length > 0 and (always or self.is_list) else None
        shape = [] if length == 1 else [length]
        if self.is_list:
            # With a fixed number of steps, an absent list would have to be invented.
            shape.insert(0, self.max_steps if always and self.min_steps == self.max_steps > 0 else None)
        element = min(self._kinds_with_values or self.kinds or {"float32"})
        return Field(type_string(element, shape), default=None if always else [])


def _widen(least: int, most: int, seen: int, numbers: Array) -> tuple[int, int]:
    if not len(numbers):
        return least, most
    low, high = int(numbers.min()), int(numbers.max())
    return (min(least, low), max(most, high)) if seen else (low, high)


class SchemaInference:
    """Sums up the payloads that are added to it, in memory that grows only with the number of keys."""

    def __init__(self) -> None:
        self.records = 0
        self.malformed = 0
        """The payloads that are not valid Examples or SequenceExamples."""
        self._context: dict[str, FeatureSummary] = defaultdict(FeatureSummary)
        self._lists: dict[str, FeatureSummary] = defaultdict(FeatureSummary)
        self._has_unknown_fields = False
        self._request = example.Request(True, {}, {}, True)

    def add(self, data: Array, starts: Array, sizes: Array) -> None:
        stored = raw.RawFeatures(data, starts, sizes, self._request)
        self.records += len(starts)
        self.malformed += len(stored.malformed)
        self._has_unknown_fields |= stored.has_unknown_fields
        for key in stored.keys:
            if features := stored.features(key):
                self._context[key].add(features)
            if lists := stored.lists(key):
                self._lists[key].add(lists)

    @property
    def features(self) -> dict[str, FeatureSummary]:
        """By column name, sorted."""
        lists = {raw.LIST_PREFIX + key if key in self._context else key: found for key, found in self._lists.items()}
        return dict(sorted({**self._context, **lists}.items()))

    @property
    def names(self) -> set[str]:
        """All that `columns=` can ask for."""
        return {*self._context, *self._lists, *(raw.LIST_PREFIX + key for key in self._lists)}

    @property
    def payload(self) -> str:
        """The `payload` under which every record reads."""
        if self.malformed or (self._has_unknown_fields and not self._context and not self._lists):
            return "raw"
        return "sequence_example" if self._lists else "example"

    def schema(self) -> Schema:
        """A schema under which, with `payload`, every record reads, and no value is lost or invented."""
        if self.payload == "raw":
            return {"record": Field("bytes")}
        return {name: summary.field(name, self.records) for name, summary in self.features.items()}
