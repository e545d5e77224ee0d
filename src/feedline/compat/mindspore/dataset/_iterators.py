"""The iterators of a dataset, each of which serves an epoch for every loop over it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from feedline._internal import Row, flag
from feedline.compat.mindspore._failures import PipelineError, as_pipeline_error
from feedline.compat.mindspore.dataset._values import to_numpy, to_tensor


def _converter(output_numpy: bool, do_copy: bool) -> Callable[[Any], Any]:
    finish: Callable[[Any], Any] = np.asarray if output_numpy else partial(to_tensor, borrowed=not do_copy)

    def within_dict(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: within_dict(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(map(within_dict, value))
        return finish(value) if isinstance(value, int | float | str | np.ndarray | np.generic) else value

    def convert(value: Any) -> Any:
        value = to_numpy(value)
        return within_dict(value) if isinstance(value, dict) else finish(value)

    return convert


class _EpochIterator:
    def __init__(
        self,
        next_epoch: Callable[[int], Iterable[Row]],
        columns: Sequence[str],
        num_epochs: int,
        output_numpy: bool,
        do_copy: bool,
    ) -> None:
        if isinstance(num_epochs, bool) or not isinstance(num_epochs, int):
            raise TypeError(f"num_epochs must be an int; got {num_epochs!r:.60}")
        if num_epochs < 1 and num_epochs != -1:
            raise ValueError(f"num_epochs must be positive, or -1 for no limit; got {num_epochs}")
        self._next_epoch, self._columns, self._limit, self._started = next_epoch, columns, num_epochs, 0
        self._convert = _converter(flag("output_numpy", output_numpy), flag("do_copy", do_copy))
        self._rows: Iterator[Row] | None = None

    def __iter__(self) -> Any:
        return self

    def _values(self) -> list[Any]:
        try:
            if self._rows is None:
                if self._started == self._limit:
                    raise PipelineError(f"this iterator has served all its epochs (num_epochs={self._limit})")
                self._rows, self._started = iter(self._next_epoch(self._started)), self._started + 1
            row = next(self._rows)
            return [self._convert(row[name]) for name in self._columns]
        except StopIteration:
            self._rows = None
            raise
        except Exception as error:
            raise as_pipeline_error(error)  # noqa: B904

    def get_col_names(self) -> list[str]:
        return list(self._columns)

    def stop(self) -> None:
        self._rows = None

    release = stop


class TupleIterator(_EpochIterator):
    def __next__(self) -> list[Any]:
        return self._values()


class DictIterator(_EpochIterator):
    def __next__(self) -> dict[str, Any]:
        return dict(zip(self._columns, self._values()))
