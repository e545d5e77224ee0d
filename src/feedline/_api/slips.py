"""Hints for the slips of people who come from tf.data, pandas or `datasets`. Calls that work are not affected."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING, Any

from feedline.errors import Hint, with_hints

_Test = Callable[[tuple[Any, ...], dict[str, Any]], bool]

_NAMES = {
    "as_numpy_iterator": "Rows hold NumPy arrays already, so use iter(ds)",
    "bucket_by_sequence_length": "Use ds.bucket(column, boundaries, size)",
    "cardinality": "Use len(ds)",
    "column_names": "Use list(ds.schema), or look at ds.head()",
    "columns": "Use list(ds.schema), or look at ds.head()",
    "concatenate": "Use fl.concat(ds, other)",
    "element_spec": "Use ds.schema",
    "enumerate": "Use fl.zip(fl.range(len(ds)).rename(id='index'), ds)",
    "from_generator": "Use fl.from_source(function), where the function yields dicts",
    "from_pandas": "Use fl.from_source(frame)",
    "from_tensor_slices": "Use fl.from_arrays({'x': x, 'y': y})",
    "ignore_errors": "Use ds.skip_errors()",
    "interleave": "Use fl.interleave(datasets), or give a reader all the files",
    "list_files": "Give a reader the pattern, as in fl.read_tfrecord('train-*')",
    "padded_batch": "Use ds.batch(size, pad=0)",
    "range": "Use fl.range(stop)",
    "remove_columns": "Use ds.drop(*names)",
    "rename_column": "Use ds.rename(old='new')",
    "sample_from_datasets": "Use fl.mix(datasets, weights)",
    "select_columns": "Use ds.select(*names)",
    "train_test_split": "Use train, test = ds.split([0.9, 0.1], seed=0)",
    "zip": "Use fl.zip(ds, other)",
}


def _given(*names: str, beyond: int = 99) -> _Test:
    """One of these keywords, or more than that many arguments by position."""
    return lambda args, named: len(args) > beyond or any(name in named for name in names)


def _negative(args: tuple[Any, ...], named: dict[str, Any]) -> bool:
    return any(isinstance(value, int) and value < 0 for value in (*args, *named.values()))


def _swapped(args: tuple[Any, ...], named: dict[str, Any]) -> bool:
    return len(args) == 2 and all(isinstance(value, int) for value in args) and args[0] > args[1] >= 0


def _argument(test: Callable[[Any], bool]) -> _Test:
    return lambda args, named: any(map(test, args))


def _names(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(each, str) for each in value)


def _lone_number(args: tuple[Any, ...], named: dict[str, Any]) -> bool:
    return len(args) == 2 and isinstance(args[1], int)


_SLIPS: list[tuple[str, _Test, str]] = [
    ("shuffle", _given("buffer_size", beyond=0), "Write shuffle() to shuffle all the rows, or shuffle(buffer=1000)"),
    ("shuffle", _given("reshuffle_each_iteration"), "For one order in every epoch, write shuffle(seed=0).epoch(0)"),
    ("batch", _given("batch_size", beyond=1), "Write batch(size, drop_remainder=True)"),
    ("map", _given("num_parallel_calls", beyond=1), "Write map(fn, workers=4). The order is always kept"),
    ("map", _negative, "There is no AUTOTUNE: give a number of workers"),
    ("prefetch", _negative, "There is no AUTOTUNE: write prefetch()"),
    ("prefetch", _given("buffer_size"), "Write prefetch() or prefetch(size)"),
    ("shard", _swapped, "The rank comes first: tf.data's shard(8, 0) is shard(0, 8)"),
    ("shard", _given("num_shards", "index"), "Write shard(rank, world)"),
    ("repeat", _negative, "To repeat for ever, write repeat()"),
    ("take", _negative, "To keep all the rows, leave take() out"),
    ("cache", _given("filename"), "Write cache(path)"),
    ("map", _given("batched"), "To give a function many rows at once, use map_batches(fn)"),
    ("drop", _given("columns", "axis"), "Give only the names, as in drop('a', 'b')"),
    ("bucket", _lone_number, "Write bucket(column, max_tokens=4096), or bucket(column, [64, 128], size)"),
    ("transform", _argument(lambda step: hasattr(step, "encode_batch")), "Write fl.text.Tokenize(tokenizer)"),
    ("__getitem__", _argument(_names), "To keep some columns, use select(*names)"),
]


class HintedType(type):
    """Gives a class's methods their hints, and answers for the names that it lacks, on it and on its instances."""

    if not TYPE_CHECKING:  # Or any name would pass the type checker.

        def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> type:
            if not bases:
                members |= {method: _hinting(members[method]) for method, *_ in _SLIPS}
                members["__getattr__"] = cls.__getattr__
            return super().__new__(cls, name, bases, members)

        def __getattr__(self, name: str) -> Any:
            if name in _NAMES:
                raise AttributeError(with_hints(f"feedline's Dataset has no {name}", [Hint(_NAMES[name])]))
            return type(self).__getattribute__(self, name)


def _hinting(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(self: object, *args: Any, **named: Any) -> Any:
        try:
            return method(self, *args, **named)
        except (TypeError, ValueError) as error:
            hints = [Hint(text) for name, test, text in _SLIPS if name == method.__name__ and test(args, named)]
            if hints and type(error) in (TypeError, ValueError):
                error.args = (with_hints(str(error), hints),)
            raise

    return call


def check_takes_a_row(caller: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """tf.data spreads a tuple over the parameters."""
    if isinstance(function, FunctionType) and function.__code__.co_argcount - len(function.__defaults__ or ()) > 1:
        hint = Hint("A row is one dict, as in lambda row: {**row, 'x': row['x'] / 255}")
        raise TypeError(with_hints(f"{caller} calls its function with one argument, but it needs several", [hint]))
    return function
