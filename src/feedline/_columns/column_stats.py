"""Running statistics of one column, a block at a time, in memory that does not grow with the rows."""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from feedline._columns.column import ABSENT, Array, Column, Ragged, is_object_column, object_column

_MOST_CLASSES, _LONGEST_CLASS = 10_000, 200
_MOST_LENGTHS, _BINS = 4096, 10


class LengthHistogram:
    """Exact counts until too many lengths differ, and from then on counts of ever wider ranges."""

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()
        self._shift = self._total = self._most = 0
        self._least = 1 << 62

    def add(self, lengths: Array) -> None:
        if not len(lengths):
            return
        self._total += int(lengths.sum())
        self._least, self._most = min(self._least, int(lengths.min())), max(self._most, int(lengths.max()))
        keys, counts = _counted(lengths >> self._shift)
        self._counts.update(dict(zip(keys.tolist(), counts.tolist())))
        while len(self._counts) > _MOST_LENGTHS:
            finer, self._counts, self._shift = self._counts, Counter(), self._shift + 1
            for key, count in finer.items():
                self._counts[key >> 1] += count

    def summary(self) -> dict[str, Any] | None:
        if not self._counts:
            return None
        first, last, shift = min(self._counts), max(self._counts), self._shift
        width = (last - first) // _BINS + 1
        counts = [0] * ((last - first) // width + 1)
        for key, count in self._counts.items():
            counts[(key - first) // width] += count
        edges = [self._least, *((first + width * number) << shift for number in range(1, len(counts))), self._most + 1]
        bins = [{"from": low, "to": high - 1, "count": n} for (low, high), n in zip(itertools.pairwise(edges), counts)]
        return {"min": self._least, "max": self._most, "mean": self._total / sum(counts), "histogram": bins}


class Moments:
    """The range, mean and deviation of the finite values, and counts of the others."""

    def __init__(self) -> None:
        self._count = self._nan = self._infinite = 0
        self._mean = self._squares = 0.0
        self._range: list[float] = []

    def add(self, values: Array) -> None:
        if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
            nan = int(np.isnan(values).sum())
            self._nan, self._infinite = self._nan + nan, self._infinite + int((~finite).sum()) - nan
            values = values[finite]
        if not len(values):
            return
        ends = [*self._range, *(_number(end) for end in (values.min(), values.max()))]
        self._range = [min(ends), max(ends)]
        # Deviations from each block's own mean keep their precision, where a sum of squares would not.
        with np.errstate(all="ignore"):
            deviations = values.astype(np.float64)
            mean = float(deviations.mean())
            deviations -= mean
            squares = float(np.einsum("i,i", deviations, deviations))
        gap, share = mean - self._mean, len(values) / (self._count + len(values))
        self._squares += squares + self._count * share * gap * gap
        self._mean += gap * share
        self._count += len(values)

    def summary(self) -> dict[str, Any] | None:
        if not self._count + self._nan + self._infinite:
            return None
        moments = (self._mean, math.sqrt(self._squares / self._count)) if self._count else (math.nan, math.nan)
        found = [each if math.isfinite(each) else None for each in (*(self._range or [math.nan] * 2), *moments)]
        return dict(zip(("min", "max", "mean", "std"), found)) | {"nan": self._nan, "infinite": self._infinite}


class ValueCounts:
    """How often each value occurs, until the column shows floats, long text or too many values."""

    def __init__(self) -> None:
        self._counting = True
        self._texts: Counter[Any] = Counter()
        self._integers: dict[object, tuple[Array, Array]] = {}

    def add_numbers(self, values: Array) -> None:
        self.require(values.dtype.kind != "f")
        if self._counting:
            found, counts = _counted(values)
            known, earlier = self._integers.get(values.dtype, (found[:0], counts[:0]))
            found, inverse = np.unique(np.concatenate([known, found]), return_inverse=True)
            self._integers[values.dtype] = found, np.bincount(inverse, np.append(earlier, counts)).astype(np.int64)
            self.require(len(found) <= _MOST_CLASSES)

    def add_texts(self, values: list[Any]) -> None:
        if self._counting:
            self._texts.update(values)
            self.require(len(self._texts) <= _MOST_CLASSES)

    def require(self, holds: bool) -> None:
        if not holds:
            self._counting, self._texts, self._integers = False, Counter(), {}

    def summary(self) -> list[dict[str, Any]] | None:
        every = self._texts.copy()
        for found, counts in self._integers.values():
            every.update(dict(zip(found.tolist(), counts.tolist())))
        ranked = sorted(every.items(), key=lambda each: (-each[1], type(each[0]).__name__, each[0]))
        return [{"value": value, "count": count} for value, count in ranked] or None


class ColumnAccumulator:
    def __init__(self) -> None:
        self.present = 0
        self.kinds: set[str] = set()
        self.numbers, self.lengths, self.text_lengths = Moments(), LengthHistogram(), LengthHistogram()
        self.classes = ValueCounts()

    def add(self, column: Column) -> None:
        if isinstance(column, Ragged):
            self._add_rows(column.lengths * math.prod(column.values.shape[1:]), [column.flat])
        elif not is_object_column(column) or set(map(type, column)) <= {bytes, str}:
            self._add_rows(np.full(len(column), column[:1].size), [column])
        else:
            self._add_object_column([value for value in column if value is not ABSENT and value is not None])

    def summary(self, rows: int) -> dict[str, Any]:
        return {
            "kinds": sorted(self.kinds),
            "missing": rows - self.present,
            "numbers": self.numbers.summary(),
            "length": self.lengths.summary(),
            "text_length": self.text_lengths.summary(),
            "classes": self.classes.summary(),
        }

    def _add_object_column(self, rows: list[Any]) -> None:
        """The length of a feature list is its number of steps."""
        lengths = [len(row) if isinstance(row, list) else getattr(row, "size", 1) for row in rows]
        arrays: defaultdict[object, list[Array]] = defaultdict(list)
        singles: defaultdict[type, list[Any]] = defaultdict(list)
        for row in rows:
            for value in row if isinstance(row, list) else (row,):
                if isinstance(value, np.ndarray):
                    arrays[value.dtype].append(value)
                else:
                    singles[type(value)].append(value)
        values = [np.concatenate(some, axis=None) for some in arrays.values()]
        for kind, some in singles.items():
            values.append(
                np.array(some) if issubclass(kind, np.number | np.bool_ | float | bool) else object_column(some)
            )
        self._add_rows(np.array(lengths, np.int64), values)

    def _add_rows(self, lengths: Array, values: list[Array]) -> None:
        self.present += len(lengths)
        self.lengths.add(lengths)
        for some in values:
            if some.dtype.kind not in "biuf":
                self._add_objects(some.ravel().tolist())
            elif some.size:
                self.kinds.add(some.dtype.name)
                self.numbers.add(flat := some.reshape(-1))
                self.classes.add_numbers(flat)

    def _add_objects(self, values: list[Any]) -> None:
        kinds = set(map(type, values))
        self.kinds.update(kind.__name__ for kind in kinds)
        texts = values if kinds <= {bytes, str} else [value for value in values if isinstance(value, bytes | str)]
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        self.text_lengths.add(lengths)
        self.classes.require(len(texts) == len(values) and lengths.max(initial=0) <= _LONGEST_CLASS)
        self.classes.add_texts(texts)


def _counted(values: Array) -> tuple[Array, Array]:
    if values.dtype == np.uint8:  # Pixels, which are too many to sort.
        counts = np.bincount(values)
        return np.flatnonzero(counts), counts[counts > 0]
    return np.unique(values, return_counts=True)


def _number(value: Any) -> float:
    """Going through str keeps a float32's 0.1 from becoming 0.10000000149011612."""
    return float(str(value)) if isinstance(value, np.floating) else int(value)
