"""Which stages of a real pipeline feedline runs, and which stay on TensorFlow."""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from feedline._internal import Reader, feed_variant, reader_variant
from feedline.compat._run import reporting
from feedline.compat.tensorflow._real.passes import StageFeed, beneath, count_real_pass, feed_of, repeats
from feedline.compat.tensorflow._real.recording import HOLDERS, INPUTS, Stage, stage_of
from feedline.compat.tensorflow._real.translation import Untranslatable, counts_calls, difference

# These keep nothing from one iterator to the next, so each iterator can have its own copy of them.
_REPLAYABLE = re.compile(
    r"(Parallel)?(Map|Filter|Interleave|Batch)Dataset|(FlatMap|Prefetch|Options|Take|TakeWhile|Skip|Repeat|Shard|Scan"
    r"|IgnoreErrors|AssertCardinality|PaddedBatch|MapAndBatch|ParseExample|Window|Unique)Dataset"
)
IGNORE_STATE = tf.data.experimental.ExternalStatePolicy.IGNORE.value
_MAY_READ_FILES = re.compile("Record|TextLine|FlatMap|Interleave")


class Route(NamedTuple):
    feed: StageFeed
    last: Any
    """The variant of the last stage that feedline runs."""
    tail: Sequence[Stage]
    """What TensorFlow does to feedline's elements."""

    def for_reader(self, reader: Reader) -> Any:
        return self._replayed(reader_variant(reader, alone=not self.tail))

    def for_any_reader(self, *, alone: bool) -> Any:
        """It is `alone` if the reader adds no stages."""
        return self._replayed(feed_variant(self.feed, alone=alone and not self.tail))

    def _replayed(self, variant: Any) -> Any:
        for stage in self.tail:
            # No option changes the elements, and symbolic checkpoints would not match feedline's position.
            if stage.op != "OptionsDataset":
                variant = getattr(tf.raw_ops, stage.op)(**stage.arguments | {"input_dataset": variant})
        return variant


def route(variant: Any, note: str = "") -> Route | None:
    """For a pass that is about to start, which this reports. None leaves it to `on_tensorflow`."""
    if stage_of(variant) is None:
        fall_back(variant, "it is an element of another dataset, or was made in a tf.function or before install()")
        return None
    chain = _chain(variant)
    tail, rest = _distribution(chain)
    failed: Stage | None = None
    for place, (stage, each) in enumerate(rest):
        if feed := _feed(stage, each):
            break
        failed, below = stage, [earlier for earlier, _ in rest[place + 1 :]]
        if not (_is_replayable(stage, each) and _is_batched(below)):
            failed = _first_failure(stage)
            fall_back(variant, str(failed.history.refusal), failed.place)
            return None
        tail.insert(0, stage)
    assert feed is not None
    if failed is None:
        reporting.ran(stage.place, titles(variant), _with_difference(note, stage))
    else:
        where = f"feedline up to {stage.title}, then TensorFlow"
        reporting.fell_back(failed.place, titles(variant), where, _with_difference(str(failed.history.refusal), stage))
    for stage in beneath(each):
        stage.history.first_run_on = stage.history.first_run_on or "feedline"
    return Route(feed, each, tail)


def _with_difference(text: str, stage: Stage) -> str:
    return "; ".join(filter(None, [text, difference(stage)]))


def has_counted_draws(variant: Any) -> bool:
    """Whether seeded draws would go on from one repetition to the next, which feedline must then make itself."""
    if (stage := stage_of(variant)) is not None:
        _feed(stage, variant)
    return any(map(counts_calls, beneath(variant)))


def fall_back(variant: Any, reason: str, place: str | None = None) -> None:
    reporting.fell_back(place or reporting.call_site(), titles(variant) or "a dataset", "TensorFlow", reason)


def titles(variant: Any) -> str:
    return joined(stage.title for stage, _ in reversed(_chain(variant)))


def joined(names: Iterable[str]) -> str:
    return ", ".join(name for name, _ in itertools.groupby(names))


def _chain(variant: Any) -> list[tuple[Stage, Any]]:
    """The stage, its first input, and so on."""
    return list(beneath(variant, lambda stage: stage.inputs[:1]).items())


def _is_replayable(stage: Stage, variant: Any) -> bool:
    """A finite repeat ends with an iterator that feedline would never hear of, but that a seeded shuffle counts."""
    counted = stage.op == "RepeatDataset" and (any(map(_is_seeded, repeats(variant))) or has_counted_draws(variant))
    return bool(_REPLAYABLE.match(stage.op)) and not counted and not stage.held


def _is_seeded(stage: Stage) -> bool:
    return any(int(stage.arguments[name]) for name in ("seed", "seed2"))


def _is_batched(chain: list[Stage]) -> bool:
    """Single rows cost more to hand over than feedline would save."""
    last = next((stage for stage in chain if re.search("Batch|Unbatch|GroupByWindow", stage.op)), None)
    return last is not None and "Unbatch" not in last.op


def _feed(stage: Stage, variant: Any) -> StageFeed | None:
    history = stage.history
    if history.refusal is None:
        try:
            _check_place(variant)
            feed_of(variant)
            _check_draws(variant)
        except (Untranslatable, NotImplementedError) as reason:
            history.refusal = str(reason)
        except Exception as error:
            history.refusal = f"translating it failed with {type(error).__name__}: {error}"
    kept = (each.history.kept for each in beneath(variant) if each.history.kept)
    history.refusal = history.refusal or next(kept, None)
    return None if history.refusal else history.feed


def _check_place(variant: Any) -> None:
    here = tf.DeviceSpec.from_string(tf.__internal__.EagerTensor(0, "").device)
    there = tf.DeviceSpec.from_string(variant.device)
    if (there.job, there.task, there.device_type) != (here.job, here.task, "CPU"):
        raise Untranslatable(f"it runs on {variant.device}")
    for each in beneath(variant):
        if each.op == "AutoShardDataset" and int(each.arguments["num_workers"]) > 1:
            raise Untranslatable("TensorFlow shards it over several workers")


def _check_draws(variant: Any) -> None:
    for each in beneath(variant):
        if each.history.first_run_on == "TensorFlow" and _keeps_draws(each):
            raise Untranslatable(f"it shares the random rows of its {each.title} with a pipeline that fell back")


def _first_failure(stage: Stage) -> Stage:
    for variant in stage.inputs:
        if (before := stage_of(variant)) and not _feed(before, variant):
            return _first_failure(before) if before.history.refusal == stage.history.refusal else stage
    return stage


# Pipelines that stay on TensorFlow


def _keeps_draws(stage: Stage) -> bool:
    """Whether every pass gets what chance decided once, so that only one of the two may run the stage."""
    given = stage.arguments
    if stage.op.startswith("Cache"):
        return bool(stage.translation is not None and stage.translation._counters)
    again = given.get("reshuffle_each_iteration", given.get("rerandomize_each_iteration", True))
    return not again and not _is_seeded(stage)


def _all_read(variant: Any) -> dict[Stage, Any]:
    return beneath(variant, lambda stage: stage.inputs + stage.held)


def on_tensorflow(variant: Any) -> Any:
    """The variant for a pass that falls back. The parts of a split stay apart even if only one of them does."""
    stages = _all_read(variant)
    shared = {stage for stage in stages if stage.history.first_run_on == "feedline" and _keeps_draws(stage)}

    def rebuilt(each: Any) -> Any:
        if isinstance(each, list | tuple):
            return list(map(rebuilt, each))
        if (stage := stage_of(each)) is None or shared.isdisjoint(_all_read(each)):
            return each
        if stage in shared and (feed := _feed(stage, each)):
            return feed_variant(feed)
        if stage.history.replayed is None:
            inputs = {name: rebuilt(given) for name, given in stage.arguments.items() if name in (*INPUTS, *HOLDERS)}
            stage.history.replayed = getattr(tf.raw_ops, stage.op)(**stage.arguments | inputs)
        return stage.history.replayed

    if shared and not any(re.match("AutoShard|GlobalShuffle|Snapshot", stage.op) for stage in stages):
        return rebuilt(variant)
    count_real_pass(variant)
    for stage in stages:
        stage.history.first_run_on = stage.history.first_run_on or "TensorFlow"
    return variant


# tf.distribute


def _distribution(chain: list[tuple[Stage, Any]]) -> tuple[list[Stage], list[tuple[Stage, Any]]]:
    """Take off what a strategy has added for one worker: TensorFlow cuts feedline's batches up for the replicas."""
    added = list(itertools.takewhile(lambda pair: pair[0].title == "distribute", chain))
    shards = [(stage, variant) for stage, variant in added if stage.op == "AutoShardDataset"]
    if len(added) == len(chain) or any(int(stage.arguments["num_workers"]) > 1 for stage, _ in shards):
        return [], chain
    tail = []
    for stage, _ in reversed(added):
        if stage.op == "RebatchDatasetV2" and shards and _shards_by_data(*shards[0]):
            given = {name: stage.arguments[name] for name in ("input_dataset", "output_types", "output_shapes")}
            given["num_replicas"] = shards[0][0].arguments["num_replicas"]
            stage = dataclasses.replace(stage, op="RebatchDataset", arguments=given)
        if stage.op not in ("AutoShardDataset", "OptionsDataset"):
            tail.append(stage)
    return tail, chain[len(added) :]


def _shards_by_data(stage: Stage, variant: Any) -> bool:
    """If so, TensorFlow swaps in its older rebatching, which cuts a short batch evenly."""
    policy = tf.data.experimental.AutoShardPolicy
    if stage.arguments["auto_shard_policy"] != policy.AUTO:
        return bool(stage.arguments["auto_shard_policy"] == policy.DATA)
    if stage.history.shards_by_data is None:
        stage.history.shards_by_data = True
        if any(_MAY_READ_FILES.search(each.op) for each in beneath(variant)):
            graph = tf.raw_ops.DatasetToGraphV2(input_dataset=variant, external_state_policy=IGNORE_STATE).numpy()
            nodes = tf.compat.v1.GraphDef.FromString(graph).node
            stage.history.shards_by_data = any(node.op == "RebatchDataset" for node in nodes)
    return stage.history.shards_by_data
