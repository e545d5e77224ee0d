"""Where a pipeline's time goes. This one wrapper does all the timing."""

from __future__ import annotations

import dataclasses
import threading
import time
from collections import Counter, defaultdict

from feedline._columns.block import Block
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.explain import call_text, outline
from feedline._runtime.batches import rows_in
from feedline._runtime.compiler import open_stream
from feedline._runtime.stream import Context, Stream


class _Watch:
    def __init__(self) -> None:
        self.seconds: defaultdict[n.Node, float] = defaultdict(float)
        self.rows: Counter[n.Node] = Counter()
        self.items: Counter[n.Node] = Counter()
        self._inner = threading.local()

    def __call__(self, node: n.Node, stream: Stream) -> Stream:
        """A stage's time is that of its calls, less that of the calls that it made upstream on the same thread."""
        batched = properties.batched(node)
        while True:
            outer, self._inner.seconds = getattr(self._inner, "seconds", 0.0), 0.0
            start = time.perf_counter()
            block = next(stream, None)
            elapsed = time.perf_counter() - start
            self.seconds[node] += elapsed - self._inner.seconds
            self._inner.seconds = outer + elapsed
            if block is None:
                return
            self.items[node] += len(block)
            self.rows[node] += _rows_in_batches(block) if batched else len(block)
            yield block


def _rows_in_batches(block: Block) -> int:
    if any(getattr(column, "ndim", 1) > 1 for column in block.columns.values()):
        return rows_in(block) * len(block)
    return sum(map(rows_in, block.split_rows()))


def _warm_up(plan: n.Node, context: Context) -> float:
    """Read a row of each kind of source, so that what it imports on first use is not charged to it."""
    start, quiet = time.perf_counter(), dataclasses.replace(context, report=lambda error: None)
    for source in {type(each): each for each in properties.sources(plan) if not each.runs_user_code}.values():
        next(open_stream(n.Read(source), quiet, None), None)
    return time.perf_counter() - start


def profile(plan: n.Node, context: Context, seconds: float) -> str:
    start_up = _warm_up(plan, context)
    watch, start, ended = _Watch(), time.perf_counter(), True
    for block in open_stream(plan, dataclasses.replace(context, watch=watch), None):
        if block.error is not None and len(block):
            raise block.error
        if time.perf_counter() - start > seconds:
            ended = False
            break
    total = time.perf_counter() - start
    context.scope.close()
    lines = [f"{'seconds':>9} {'rows':>12}  stage"]
    for node, line in outline(plan):
        figures = (
            f"{watch.seconds[node]:9.3f} {watch.rows[node]:12,}" if node in watch.seconds else f"{'-':>9} {'-':>12}"
        )
        lines.append(f"{figures}  {line}")
    # A prefetch only waits for the stages before it.
    slowest = max((node for node in watch.seconds if not isinstance(node, n.Prefetch)), key=watch.seconds.__getitem__)
    rows = watch.rows[plan]
    batches = f" ({watch.items[plan]:,} batches)" * properties.batched(plan)
    lines.append(f"start-up, not counted: {start_up:.3f} s")
    lines.append(
        f"{rows:,} rows{batches} in {total:.3f} s ({rows / total:,.0f} a second){'' if ended else ', stopped early'}"
    )
    lines.append(f"bottleneck: {call_text(slowest)}, {min(watch.seconds[slowest] / total, 1):.0%} of the time")
    return "\n".join(lines)
