"""`feedline run` for MindSpore. Datasets stay real; only their iterators are feedline's."""

from __future__ import annotations

import inspect
import random
from collections.abc import Callable
from functools import partial
from typing import Any

import mindspore.dataset as real
import numpy as np

from feedline._internal import wrap
from feedline.compat._errors import PipelineError, Unsupported
from feedline.compat._run import reporting, state
from feedline.compat.mindspore._real import orders
from feedline.compat.mindspore._real.translation import described, translate
from feedline.errors import FeedlineError


def install() -> None:
    for name in "create_tuple_iterator", "create_dict_iterator":
        wrap(real.Dataset, name, partial(_create_iterator, name))
    wrap(real.Dataset, "device_que", _device_que)


def _device_que(original: Callable[..., Any], dataset: Any, *arguments: Any, **options: Any) -> Any:
    if state.active():
        reason = "sink mode sends the rows to the device from MindSpore's own engine"
        reporting.fell_back(reporting.call_site(), described(dataset), "MindSpore", reason)
    return original(dataset, *arguments, **options)


def _reason(error: BaseException) -> str:
    while isinstance(error, PipelineError) and error.__cause__ is not None:
        error = error.__cause__
    text = str(error).partition("\n")[0]
    return text if isinstance(error, Unsupported) else f"feedline stopped on {type(error).__name__}: {text}"


def _create_iterator(name: str, original: Callable[..., Any], dataset: Any, *arguments: Any, **options: Any) -> Any:
    on_mindspore = partial(original, dataset, *arguments, **options)
    if not state.active():
        return on_mindspore()
    place = reporting.call_site()
    try:
        given = inspect.signature(original).bind(dataset, *arguments, **options).arguments
        # MindSpore checks the whole pipeline for this, and reads no row.
        dataset.get_col_names()
        translated = translate(dataset)
        if step := dataset.get_init_step():
            if translated.stateful and orders.seeded():
                raise Unsupported("feedline cannot repeat the seeded draws that follow set_init_step")
            translated.dataset.dataset_size = dataset.get_dataset_size()
            translated.dataset.set_init_step(step)
        rows = getattr(translated.dataset, name)(
            **{key: each for key, each in list(given.items())[1:] if each is not None}
        )
        translated.dataset.to_feedline()
    except Exception as error:
        reason = _reason(error)
    else:
        reporting.ran(place, described(dataset), ", ".join(dict.fromkeys(translated.notes)))
        return Iterator(rows, dataset, on_mindspore, place, user_code=translated.user_code)
    # If the program is at fault, this raises MindSpore's own error.
    iterator = on_mindspore()
    reporting.fell_back(place, described(dataset), "MindSpore", reason)
    return iterator


class Iterator:
    """The layer's iterator. If it refuses a row that MindSpore takes, MindSpore's goes on from there."""

    def __init__(
        self, rows: Any, dataset: Any, on_mindspore: Callable[[], Any], place: str, *, user_code: bool
    ) -> None:
        self._rows, self._dataset, self._place, self._user_code = rows, dataset, place, user_code
        self._on_mindspore: Callable[[], Any] | None = on_mindspore
        self._repeatable = not user_code and (orders.seeded() or not dataset.is_shuffled())
        self._given = self._epochs = 0
        self._generators = random.getstate(), np.random.get_state()

    def __iter__(self) -> Iterator:
        return self

    def __next__(self) -> Any:
        try:
            row = next(self._rows)
        except StopIteration:
            if self._dataset.dataset_size is None and not self._epochs:
                self._dataset.dataset_size = self._given
            self._epochs += 1
            raise
        except Exception as error:
            if self._on_mindspore is None or not self._may_start_again(error):
                raise
            row = self._fall_back(self._on_mindspore, _reason(error))
        self._given += 1
        return row

    def _may_start_again(self, error: Exception) -> bool:
        from_user = self._user_code and not isinstance(error.__cause__ or error, FeedlineError | Unsupported)
        return not from_user and (self._repeatable or not self._given)

    def _fall_back(self, on_mindspore: Callable[[], Any], reason: str) -> Any:
        self._rows.stop()
        if self._user_code:  # It runs again from the first row, and must draw the same numbers.
            random.setstate(self._generators[0])
            np.random.set_state(self._generators[1])
        self._rows, self._on_mindspore = on_mindspore(), None
        for _ in range(self._given + self._epochs):
            next(self._rows, None)
        row = next(self._rows, None)
        reporting.fell_back(self._place, described(self._dataset), f"MindSpore after {self._given} rows", reason)
        if row is None:
            raise StopIteration
        return row

    def __deepcopy__(self, memo: object) -> Iterator:
        return self

    def get_col_names(self) -> Any:
        return self._rows.get_col_names()

    def stop(self) -> None:
        self._rows.stop()

    release = stop
