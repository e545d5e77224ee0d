"""The checks of `Dataset.pack`'s arguments."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feedline import _arguments as arguments
from feedline._columns.collate import Padding
from feedline._columns.schema import column_names, no_such_column
from feedline._plan import nodes as n
from feedline.errors import SchemaError


def pack_node(
    plan: n.Node,
    columns: str | Sequence[str],
    length: int,
    *,
    method: str,
    split: bool,
    pad: Any,
    eos: Any,
    cu_seqlens: bool,
    buffer: int | None,
) -> n.Pack:
    length = arguments.whole("length", length, 1)
    names, padding = column_names(columns), Padding.parse(pad)
    for name in padding.named.keys() - set(names):
        raise SchemaError(f"pad names a column that is not packed: {no_such_column(name, names)}")
    best_fit = arguments.choice("method", method, ("sequential", "best_fit")) == "best_fit"
    if best_fit and split:
        raise ValueError(
            'split=True cuts sequences to fill every row, and method="best_fit" keeps them whole: give one'
        )
    if buffer is not None and not best_fit:
        raise ValueError('buffer is the number of sequences that method="best_fit" chooses among, and needs it')
    return n.Pack(
        plan,
        names,
        length,
        bool(split),
        padding,
        best_fit=best_fit,
        eos=_end_tokens(eos, names),
        cu_seqlens=arguments.flag("cu_seqlens", cu_seqlens),
        buffer=None if buffer is None else arguments.whole("buffer", buffer, 1),
    )


def _end_tokens(eos: Any, names: tuple[str, ...]) -> tuple[float, ...]:
    """No guess serves the other columns: labels want the token, a loss mask wants 1, and weights want neither."""
    if eos is None:
        return ()
    given = dict(eos) if isinstance(eos, Mapping) else {names[0]: eos}
    for name in given.keys() - set(names):
        raise SchemaError(f"eos names a column that is not packed: {no_such_column(name, names)}")
    values = {name: _number(value, truth=isinstance(eos, Mapping)) for name, value in given.items()}
    if missing := [name for name in names if name not in values]:
        example = ", ".join(f"{name!r}: {values.get(name, '...')}" for name in names)
        raise ValueError(
            f"the columns stay aligned, so {missing[0]!r} needs a value at the end token too: give eos={{{example}}}. "
            "Labels usually take the token itself, and a loss mask takes 1"
        )
    return tuple(values[name] for name in names)


def _number(value: Any, *, truth: bool) -> float:
    """With `truth`, it may be a bool, as for a mask."""
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, numbers.Real) or (isinstance(value, bool) and not truth):
        raise TypeError(f"eos must be a token's id, such as tokenizer.eos_token_id; got {value!r:.60}")
    return int(value) if isinstance(value, numbers.Integral) else float(value)
