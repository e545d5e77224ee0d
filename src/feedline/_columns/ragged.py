"""The value that a batch has for a column whose rows differ in length."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from feedline._extras import require
from feedline.errors import InvalidValueError

_ROWS_SHOWN = 3


# It is not the engine's `Ragged` column, a view whose offsets may start anywhere, which a model must never be given.
class Ragged:
    """Rows of different lengths, with no padding: row `i` is `values[offsets[i]:offsets[i + 1]]`.

    An index gives a row. A slice, a list of indices or a mask gives another `Ragged`. `values` and `offsets` are NumPy
    arrays, or tensors after `to_torch`.

    Args:
        values: The rows, end to end along the first axis.
        offsets: Where each row starts, and then `len(values)`. It is int64, and starts at 0.
    """

    values: Any
    offsets: Any

    def __init__(self, values: Any, offsets: Any) -> None:
        """Arrays are not copied. Offsets that are a tensor are not checked, as that would wait for its device."""
        self.values = _as_array(values)
        if not self.values.ndim:
            raise InvalidValueError(f"the values of a Ragged must be an array; got {values!r:.60}")
        offsets = _as_array(offsets)
        self.offsets = _checked(offsets, len(self.values)) if isinstance(offsets, np.ndarray) else offsets

    @classmethod
    def from_rows(cls, rows: Iterable[Any]) -> Ragged:
        """Make a `Ragged` from separate rows.

        Args:
            rows: Lists or arrays that differ only in the size of their first axis.
        """
        arrays = [np.asarray(_as_array(row)) for row in rows]
        # An empty list has a type and a shape only by accident.
        filled = [array for array in arrays if not array.ndim or len(array)] or arrays[:1] or [np.empty(0)]
        if len({(array.shape[1:], array.dtype.hasobject) for array in filled}) > 1 or not all(map(np.ndim, filled)):
            raise InvalidValueError("the rows of a Ragged must be lists or arrays that differ only in their first axis")
        return cls(np.concatenate(filled), np.cumsum([0, *map(len, arrays)]))

    @property
    def lengths(self) -> Any:
        """The length of each row."""
        return self.offsets[1:] - self.offsets[:-1]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: Any) -> Any:
        offsets = self.offsets
        if isinstance(index, slice) and index.step in (None, 1):
            start, stop, _ = index.indices(len(self))
            kept = offsets[start : max(start, stop) + 1]
            return unchecked(self.values[int(kept[0]) : int(kept[-1])], kept - kept[0])
        if isinstance(index, slice | list) or getattr(index, "ndim", 0) > 0:
            return self._take(np.arange(len(self))[index if isinstance(index, slice | list) else index.tolist()])
        if not -len(self) <= (row := operator.index(index)) < len(self):
            raise IndexError(f"there is no row {row} in a Ragged of {len(self)}")
        row %= len(self)
        return self.values[int(offsets[row]) : int(offsets[row + 1])]

    if TYPE_CHECKING:
        # Iteration goes by `__getitem__`. Lightning would take the length of an Iterable's first row as the batch size.
        def __iter__(self) -> Iterator[Any]: ...

    def _take(self, rows: Any) -> Ragged:
        bounds = np.array(self.offsets.tolist(), np.int64)
        lengths = np.diff(bounds)[rows]
        offsets = np.concatenate([[0], lengths.cumsum()])
        places = np.repeat(bounds[rows] - offsets[:-1], lengths) + np.arange(offsets[-1])
        values = [self.values[at] for at in places] if isinstance(self.values, list) else self.values[places]
        return unchecked(values, self.offsets.new_tensor(offsets) if hasattr(self.offsets, "new_tensor") else offsets)

    def tolist(self) -> list[list[Any]]:
        """Return the rows as Python lists."""
        values = self.values if isinstance(self.values, list) else self.values.tolist()
        return [values[start:stop] for start, stop in itertools.pairwise(self.offsets.tolist())]

    def to(self, *arguments: Any, **options: Any) -> Ragged:
        """Move or convert the tensors, as trainers do with a batch. Offsets keep their type, and text stays put.

        Args:
            *arguments: Those of PyTorch's `Tensor.to`, such as a device.
            **options: Its keyword arguments, such as `non_blocking`.
        """
        if self._is_text:
            return self
        require("torch", "Ragged.to()")
        import torch

        values = torch.as_tensor(self.values).to(*arguments, **options)
        offsets = torch.as_tensor(self.offsets).to(values.device, non_blocking=options.get("non_blocking", False))
        return unchecked(values, offsets)

    def pin_memory(self) -> Ragged:
        """Return the same rows in pinned memory, as PyTorch's `Tensor.pin_memory` does. A DataLoader calls this."""
        tensors = self.to("cpu")
        return self if self._is_text else unchecked(tensors.values.pin_memory(), tensors.offsets.pin_memory())

    @property
    def _is_text(self) -> bool:
        return isinstance(self.values, list) or (isinstance(self.values, np.ndarray) and self.values.dtype.hasobject)

    def __arrow_array__(self, type: Any = None) -> Any:
        """`pyarrow.array(ragged)` is a list array, which shares the memory of numbers."""
        import pyarrow as pa

        values = np.asarray(_as_array(self.values))
        items = pa.array(values.reshape(-1))
        for axis in reversed(range(1, values.ndim)):
            lists = np.prod(values.shape[:axis])
            items = pa.LargeListArray.from_arrays(np.arange(lists + 1, dtype=np.int64) * values.shape[axis], items)
        rows = pa.LargeListArray.from_arrays(np.asarray(self.offsets), items)
        return rows if type is None else rows.cast(type)

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        """Otherwise NumPy would take it as an array in just those batches whose rows happen to be even."""
        raise TypeError("a Ragged is not one array: use its values and offsets, or batch with pad= instead")

    def __repr__(self) -> str:
        if not all(hasattr(each, "tolist") or isinstance(each, list) for each in (self.values, self.offsets)):
            return f"Ragged({self.values!r}, {self.offsets!r})"
        element = "text" if self._is_text else self.values.dtype
        shape = ",".join(["?", *map(str, getattr(self.values, "shape", ())[1:])])
        try:
            lengths = ", ".join([*map(str, self.lengths[:_ROWS_SHOWN].tolist()), *["..."] * (len(self) > _ROWS_SHOWN)])
        except (TypeError, RuntimeError):  # It is being traced, or its device holds no data.
            lengths = "unknown"
        return f"<Ragged of {len(self)} rows of {element}[{shape}], with lengths [{lengths}]>"


def unchecked(values: Any, offsets: Any) -> Ragged:
    """A Ragged of just these, which may be anything that stands for its arrays."""
    ragged = object.__new__(Ragged)
    ragged.values, ragged.offsets = values, offsets
    return ragged


def _as_array(values: Any) -> Any:
    """A framework's tensor is left as it is. Text becomes objects, as NumPy's own would drop trailing NULs."""
    if hasattr(values, "__dlpack__") and hasattr(values, "ndim") and not isinstance(values, np.ndarray | np.generic):
        return values
    array = np.asanyarray(values)
    return np.array(values, object) if array.dtype.kind in "SUT" else array


def _checked(offsets: Any, count: int) -> Any:
    if offsets.ndim != 1 or not len(offsets) or offsets.dtype.kind not in "iu":
        problem = "be whole numbers along one axis, one more than there are rows"
    elif offsets[0] != 0 or offsets[-1] != count:
        problem = f"start at 0 and end at the number of values, {count}"
    elif (offsets[1:] < offsets[:-1]).any():
        problem = "never fall"
    else:
        return offsets.astype(np.int64, copy=False)
    raise InvalidValueError(f"the offsets of a Ragged must {problem}; got {np.array2string(offsets, threshold=8):.80}")
