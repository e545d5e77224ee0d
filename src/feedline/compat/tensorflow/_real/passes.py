"""A recorded pipeline as something to hand over, and the passes over it."""

from __future__ import annotations

import bisect
import dataclasses
import operator
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import tensorflow as tf

import feedline as fl
from feedline._internal import DatasetIterator, Epochs, flat_specs
from feedline._internal import nodes as n
from feedline.compat.tensorflow._graph import scope
from feedline.compat.tensorflow._real.hand_off import LayerFeed, real_specs
from feedline.compat.tensorflow._real.numbering import Counter, Numbering, orders
from feedline.compat.tensorflow._real.recording import History, Stage, stage_of
from feedline.compat.tensorflow._real.translation import Untranslatable, translated

_lock = threading.RLock()


def beneath(variant: Any, inputs: Callable[[Stage], list[Any]] = lambda stage: stage.inputs) -> dict[Stage, Any]:
    """The recorded stages of a pipeline, the last one first, each with its variant."""
    found, waiting = {}, [variant]
    while waiting:
        if (stage := stage_of(variant := waiting.pop())) is not None and stage not in found:
            found[stage] = variant
            waiting += inputs(stage)
    return found


def _counter(stage: Stage) -> Counter | None:
    return getattr(stage.translation, "_counter", None) if stage.op.startswith("Shuffle") else None


def _opened_at_once(stage: Stage | None) -> Iterator[Stage]:
    """The shuffles of which TensorFlow makes an iterator as soon as it makes one of this stage."""
    if stage is not None and stage.op.startswith("Shuffle"):
        yield stage
    elif stage is not None and not stage.op.startswith("Cache"):
        for variant in stage.inputs[: 1 if stage.op == "ConcatenateDataset" else None]:
            yield from _opened_at_once(stage_of(variant))


def repeats(variant: Any) -> dict[Stage, int]:
    """The shuffles that a finite repeat opens, with its count. One that follows a shuffle directly is fused with it."""
    found: dict[Stage, int] = {}
    for stage in beneath(variant):
        if stage.op == "RepeatDataset" and (count := int(stage.arguments["count"])) > 1:
            before = stage_of(stage.arguments["input_dataset"])
            found |= {shuffle: count for shuffle in _opened_at_once(before) if shuffle is not before}
    return found


def count_real_pass(variant: Any) -> None:
    """Before a pass on TensorFlow. Its shuffles first catch up with the passes that feedline has served."""
    for stage, shuffle in beneath(variant).items():
        history = stage.history
        if counter := _counter(stage):
            counter.settle()
            kinds = {name: stage.arguments[name] for name in ("output_types", "output_shapes")}
            for _ in range(history.real_passes, counter.upcoming):
                tf.raw_ops.MakeIterator(dataset=shuffle, iterator=tf.raw_ops.AnonymousIteratorV3(**kinds))
                history.real_passes += 1
        history.real_passes += 1


def feed_of(variant: Any) -> StageFeed:
    """Raises Untranslatable."""
    stage = stage_of(variant)
    assert stage is not None
    with _lock:
        _translate(stage)
        stage.history.feed = stage.history.feed or StageFeed(stage, variant)
    return stage.history.feed  # type: ignore[no-any-return]


def _translate(stage: Stage) -> Any:
    """Each stage draws its seeds from its own, and is translated again once a checkpoint has changed an input's."""
    history = stage.history
    inputs = [_translate(before) for before in map(stage_of, stage.inputs) if before]
    if stage.translation is None or any(map(operator.is_not, inputs, history.translated_from)):
        stage.translation, history.feed, history.translated_from = None, None, inputs
        draws, scope.process.draws = scope.process.draws, scope.Draws(None)
        scope.process.draws._base = history.seed
        try:
            translated(stage)
        finally:
            scope.process.draws = draws
    return stage.translation


def restored_feed(variant: Any, seeds: list[int]) -> StageFeed:
    """With the seeds of the process that saved a checkpoint."""
    stages = beneath(variant)
    if len(stages) != len(seeds):
        raise tf.errors.FailedPreconditionError(None, None, "this checkpoint is of an iterator over another pipeline")
    for stage, seed in zip(stages, seeds):
        if stage.history.seed != seed:
            stage.history.seed, stage.translation = seed, None
    return feed_of(variant)


def _specs(stage: Stage) -> Any:
    if stage.element_spec is not None and not flat_specs(stage.element_spec):
        raise Untranslatable("its elements are not tensors, ragged tensors or sparse tensors")
    ours = real_specs(stage.translation)
    specs = ours if stage.element_spec is None else flat_specs(stage.element_spec) or []
    types = [spec.dtype if isinstance(spec, tf.TensorSpec) else tf.variant for spec in specs]
    if types != list(stage.arguments.get("output_types", types)) or list(map(_kind, ours)) != list(map(_kind, specs)):
        raise Untranslatable("feedline would give elements of other types")
    return specs


def _kind(spec: Any) -> tuple[Any, ...]:
    return spec.dtype, isinstance(spec, tf.SparseTensorSpec), getattr(spec, "ragged_rank", 0)


class _Shuffle(NamedTuple):
    counter: Counter
    history: History
    opened_at_once: int
    repeats: int
    cached: bool


class StageFeed(LayerFeed):
    def __init__(self, last: Stage, variant: Any) -> None:
        super().__init__(last.translation, _specs(last), int(tf.raw_ops.DatasetCardinality(input_dataset=variant)))
        stages, at_once, counts = beneath(variant), list(_opened_at_once(last)), repeats(variant)
        uncached = beneath(variant, lambda stage: [] if stage.op.startswith("Cache") else stage.inputs)
        self.seeds = [stage.history.seed for stage in stages]
        self.shuffles = [
            _Shuffle(counter, stage.history, at_once.count(stage), counts.get(stage, 1), stage not in uncached)
            for stage in stages
            if (counter := _counter(stage))
        ]

    def start(self) -> Pass:
        for shuffle in self.shuffles:
            shuffle.counter.settle()
            shuffle.counter.upcoming = max(shuffle.counter.upcoming, shuffle.history.real_passes)
        return Pass(self)

    def may_read_ahead(self, current: Pass, count: int) -> int:
        return current.left_in_repetition(count)


class Pass:
    def __init__(self, feed: StageFeed) -> None:
        self._rows: DatasetIterator | None = None
        self._feed, self._epoch = feed, 0
        self._numberings: dict[Counter, Numbering] = {}
        for place, (counter, _, opened_at_once, _, cached) in enumerate(feed.shuffles):
            self._numberings[counter] = Numbering(counter, place, opened_at_once, cached=cached)
            counter.unsettled.add(self)

    def __call__(self) -> DatasetIterator:
        if self._rows is None:
            self._epoch = Epochs.counted_at(self._feed.dataset._counters).upcoming
            rows = self._feed.dataset._now().next_pass()
            self._rows = iter(fl.Dataset(rows._plan.rewritten(self._numbered)) if self._numberings else rows)
        return self._rows

    def _numbered(self, node: n.Node) -> n.Node:
        if isinstance(node, n.BufferShuffle) and isinstance(node.order, Numbering):
            return dataclasses.replace(node, order=self._numberings[node.order.counter])
        return node

    def left_in_repetition(self, most: int) -> int:
        """A row of the next one would take a number from a seeded shuffle, though the program may never ask for it."""
        if not any(numbering.has_repeated for numbering in self._numberings.values()):
            return most
        rows = self()
        now = list(orders(rows._checkpoint(rows._delivered)))

        def beyond(count: int) -> bool:
            return list(orders(rows._checkpoint(rows._delivered + count))) != now

        return bisect.bisect_left(range(1, most), True, key=beyond) if beyond(most) else most

    def settle(self) -> None:
        if (rows := self._rows) is not None:
            position = None if rows._ended else lambda: rows._checkpoint(rows._delivered)
            for shuffle in self._feed.shuffles:
                self._numberings[shuffle.counter].settle(position, shuffle.repeats)

    __del__ = settle

    def saved(self) -> dict[str, Any]:
        state = (rows := self()).state_dict()
        if rows._after_error:  # The program has had that error.
            state["position"] = rows._after_error()
        self.settle()
        shuffles = [numbering.saved() for numbering in self._numberings.values()]
        # A state from the end of a pass would start the next.
        return {"epoch": self._epoch, "rows": None if state["ended"] or rows._closed else state, "shuffles": shuffles}

    def restore(self, saved: dict[str, Any]) -> None:
        Epochs.counted_at(self._feed.dataset._counters).go_on_after(saved["epoch"] - 1)
        if saved["rows"] is None:
            self().close()
        else:
            self().load_state_dict(saved["rows"])
        for numbering, numbers in zip(self._numberings.values(), saved["shuffles"], strict=True):
            numbering.restore(numbers)
