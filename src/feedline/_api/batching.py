"""The checks of the arguments of `batch` and `bucket`."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from feedline import _arguments as arguments
from feedline._columns.collate import Padding
from feedline._columns.schema import column_names
from feedline._plan import nodes as n
from feedline._plan.schemas import static_schema

Mask: TypeAlias = bool | str | Mapping[str, str] | None


def padding_for(
    plan: n.Node,
    pad: Any,
    ragged: str | Iterable[str] | None,
    mask: Mask,
    side: str,
    multiple: int | None,
    column: str | None = None,
) -> Padding:
    """`column` is that of a `bucket`."""
    padding = replace(
        Padding.parse(pad, ragged),
        masks=_masks(mask),
        left=arguments.choice("padding_side", side, ("right", "left")) == "left",
        multiple=1 if multiple is None else arguments.whole("pad_to_multiple_of", multiple, 1),
        bucket_column=column,
    )
    if not padding.needs_lengths:
        return padding
    if padding.others is None and not padding.named:
        padding = replace(padding, others=0)
    masked = {source for _, source in padding.masks if source is not None}
    for name in sorted(masked):
        if not padding.pads(name):
            why = "is ragged, and has its own lengths" if name in padding.ragged else "has no value in pad="
            raise ValueError(f"column {name!r} cannot have a mask, as it {why}")
    schema = static_schema(plan) or {}
    arrays = {name: field.shape[0] for name, field in schema.items() if field.shape and padding.pads(name)}
    fixed = {name for name, length in arrays.items() if length is not None} - {*padding.named, *masked, column}
    # Where no column varies, the options can only be meant for those of a fixed length.
    return padding if fixed == arrays.keys() else replace(padding, fixed=frozenset(fixed))


def _masks(mask: Mask) -> tuple[tuple[str, str | None], ...]:
    if mask is None or mask is False:
        return ()
    if mask is True or (mask and isinstance(mask, str)):
        return (("mask" if mask is True else mask, None),)
    if not isinstance(mask, Mapping) or not all(each and isinstance(each, str) for each in (*mask, *mask.values())):
        raise TypeError(
            "mask must be True, a name such as 'attention_mask', or a dict from a column to the name of its mask; "
            f"got {mask!r:.60}"
        )
    if len(set(mask.values())) < len(mask):
        raise ValueError(f"each mask needs a name of its own; got {dict(mask)!r:.100}")
    return tuple(sorted((name, source) for source, name in mask.items()))


def bucket_node(
    plan: n.Node,
    column: str,
    boundaries: Sequence[float] | None,
    size: int | Sequence[int] | None,
    max_tokens: float | None,
    drop_remainder: bool,
    padding: Padding,
) -> n.Bucket:
    (column,) = column_names([column])
    if (size is None) == (max_tokens is None):
        both = "" if size is None else "; not both"
        raise ValueError(f"bucket needs either size, the rows in a batch, or max_tokens, the tokens in one{both}")
    edges = None
    if boundaries is not None:
        edges = tuple(_amount("a boundary", edge) for edge in arguments.amounts("boundaries", boundaries))
        if list(edges) != sorted(set(edges)):
            raise ValueError(f"bucket needs rising boundaries; got {edges}")
    if size is None:
        return n.Bucket(plan, column, edges, (), drop_remainder, padding, _amount("max_tokens", max_tokens))
    if edges is None:
        raise ValueError("bucket needs boundaries beside size, such as [64, 128, 256]; only max_tokens has defaults")
    each = size if isinstance(size, Iterable) else [size] * (len(edges) + 1)
    sizes = tuple(arguments.whole("the batch size", one, 1) for one in each)
    if len(sizes) != len(edges) + 1:
        raise ValueError(f"bucket needs rising boundaries, and one size more than those; got {edges} and {sizes}")
    return n.Bucket(plan, column, edges, sizes, drop_remainder, padding)


def _amount(name: str, value: Any) -> float:
    """A whole number stays one, as saved states hold its text."""
    return arguments.whole(name, value, 1) if isinstance(value, numbers.Integral) else arguments.positive(name, value)
