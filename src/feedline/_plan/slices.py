"""`ds[start:stop:step]` as a plan."""

from __future__ import annotations

from collections.abc import Callable

from feedline import _arguments as arguments
from feedline._plan import nodes as n
from feedline._plan import properties, splitting
from feedline.errors import PlanError


def sliced(plan: n.Node, rows: slice, length: Callable[[], int]) -> n.Node:
    """`length` is called only if the slice counts from the end."""
    start, stop, step = (
        default if each is None else arguments.whole("a slice's bound or step", each, None)
        for each, default in ((rows.start, 0), (rows.stop, n.END), (rows.step, 1))
    )
    if not step:
        raise ValueError("a slice's step cannot be 0")
    if step < 0 and not properties.random_access(plan):
        raise PlanError("this dataset cannot seek, so it cannot be read backwards", "Put cache() before the slice")
    if min(start, stop, step) < 0:
        try:
            chosen = range(length())[rows][:: 1 if step > 0 else -1]
        except TypeError as error:
            raise TypeError(f"a slice with a negative number counts from the end, but {error}") from None
        start, stop = (chosen[0], chosen[-1] + 1) if chosen else (0, 0)
        stop = n.END if chosen and rows.stop is None and step > 0 else stop
    start, stop = min(start, n.END), min(max(start, stop), n.END)
    part = n.Skip(plan, start, splitting.boundary(plan, start, takes=False)) if start else plan
    if stop < n.END:
        part = n.Take(part, stop - start, splitting.boundary(part, stop - start, takes=True))
        splitting.note_one_range(part)
    return part if step == 1 else n.Stride(part, step, splitting.stride_cuts(plan, start, abs(step)))
