"""INT96 timestamps, as Spark, Hive and Impala write them.

pyarrow gives them either in nanoseconds, which wrap outside the years 1677 to 2262, or in a coarser unit, which drops
digits. The two readings together are exact.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from feedline._columns.arrow import column_from_arrow
from feedline._columns.arrow_types import children, unwrap, with_children

_MOST_MICROSECONDS = 2**63 // 1000 - 1


def holders_of_int96(footer: Any, names: Sequence[str]) -> list[str]:
    """Those of the columns that are INT96 or have it within them."""
    leaves = map(footer.schema.column, range(footer.num_columns))
    paths = [f"{leaf.path}." for leaf in leaves if leaf.physical_type == "INT96"]
    return [name for name in names if any(path.startswith(f"{name}.") for path in paths)]


def unwrapped(fine: Any, coarse: Any, *, as_count: bool) -> Any:
    """One column, from its readings in nanoseconds and in microseconds.

    Where no timestamp can hold its values they are the text that one would give or, with `as_count`, a decimal.
    """
    if fine.type == coarse.type:
        return fine
    fine, coarse = unwrap(fine), unwrap(coarse)
    if pa.types.is_nested(fine.type):
        members = zip(children(fine), children(coarse))
        return with_children(fine, [unwrapped(*pair, as_count=as_count) for pair in members])
    micros = coarse.cast(pa.int64())
    if (pc.max(pc.abs(micros)).as_py() or 0) <= _MOST_MICROSECONDS:
        return fine
    # This arithmetic wraps just as the reading did.
    nanos = pc.subtract(fine.cast(pa.int64()), pc.multiply(micros, 1000)).to_pylist()
    if as_count:
        counts = [None if extra is None else whole * 1000 + extra for whole, extra in zip(micros.to_pylist(), nanos)]
        return pa.array(counts, pa.decimal128(38))
    zone, texts = "Z" * bool(coarse.type.tz), list(column_from_arrow(coarse))
    pairs = zip(texts, nanos)
    return pa.array([None if ns is None else f"{str(text).removesuffix(zone)}{ns:03}{zone}" for text, ns in pairs])
