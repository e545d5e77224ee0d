"""Where a pipeline's time goes. This one wrapper does all the timing."""

from __future__ import annotations

import dataclasses
import threading
import time
from collections import Counter, defaultdict

from feedline._plan import nodes as n
from feedline._plan.explain import call_text, outline
from feedline._runtime.opening import open_stream
from feedline._runtime.stream import Context, Stream


class _Watch:
    def __init__(self) -> None:
        self.seconds: defaultdict[n.Node, float] = defaultdict(float)
        self.rows: Counter[n.Node] = Counter()
        self._inner = threading.local()

    def __call__(self, node: n.Node, stream: Stream) -> Stream:
        """A stage's time is that of its calls, less that of the calls that it made upstream on the same thread."""
        while True:
            outer, self._inner.seconds = getattr(self._inner, "seconds", 0.0), 0.0
            start = time.perf_counter()
            block = next(stream, None)
            elapsed = time.perf_counter() - start
            self.seconds[node] += elapsed - self._inner.seconds
            self._inner.seconds = outer + elapsed
            if block is None:
                return
            self.rows[node] += len(block)
            yield block


def profile(plan: n.Node, context: Context, seconds: float) -> str:
    watch, start, ended = _Watch(), time.perf_counter(), True
    for block in open_stream(plan, dataclasses.replace(context, watch=watch), None):
        if block.error is not None and len(block):
            raise block.error
        if time.perf_counter() - start > seconds:
            ended = False
            break
    total = time.perf_counter() - start
    context.run.close()
    lines = [f"{'seconds':>9} {'rows':>12}  stage"]
    for node, line in outline(plan):
        figures = (
            f"{watch.seconds[node]:9.3f} {watch.rows[node]:12,}" if node in watch.seconds else f"{'-':>9} {'-':>12}"
        )
        lines.append(f"{figures}  {line}")
    # A prefetch only waits for the stages before it.
    slowest = max((node for node in watch.seconds if not isinstance(node, n.Prefetch)), key=watch.seconds.__getitem__)
    rows = watch.rows[plan]
    lines.append(f"{rows:,} rows in {total:.3f} s ({rows / total:,.0f} a second){'' if ended else ', stopped early'}")
    lines.append(f"bottleneck: {call_text(slowest)}, {min(watch.seconds[slowest] / total, 1):.0%} of the time")
    return "\n".join(lines)
