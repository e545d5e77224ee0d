"""Random pipelines give every row once and equal steps, through changes of ranks, workers and batch size."""

import itertools
import json
import os
import random
from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest

import feedline as fl
from feedline._settings import Settings, settings
from tests.support import isolation, rank_pool, reference
from tests.support.random_plans import build, random_plan, random_sizes, random_spans
from tests.support.reference import Plan

pytestmark = pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
SEEDS = range(int(os.environ.get("FEEDLINE_RANDOM_PLANS", 150)))
# Whatever rank these run on, the same rows come out of them.
AFTER_SHARD = [("map", ()), ("transform", ()), ("filter", ()), ("flat_map", ()), ("prefetch", ()), ("repeat", (2,))]
AFTER_SHARD += [("with_columns", ()), ("filter_by", ())]
AFTER_SHARD += [("buffer", (3, 6)), ("shuffle", (4,)), ("cache", ())]


class Case(NamedTuple):
    before: Plan
    after: list
    ending: str
    even: str
    own_shard: bool
    flaky: bool
    """Whether the first rank fails to read some rows."""
    ragged: str | None
    sizes: dict
    packing: dict


class Phase(NamedTuple):
    world: int
    size: int
    steps: int | None
    workers: int
    one_state: bool
    """Whether it is given one rank's state, instead of the list."""


def draw(seed, talks):
    rng = random.Random(seed)
    before = Plan("concat", (random_plan(rng, rng.randint(0, 3)), Plan("records", (), (200, 23))), ())
    if rng.random() < 0.5:
        before = Plan(rng.choice(["records", "gzip", "generator", "indexed"]), (), (0, rng.randrange(30, 70)))
    if seed % 6 == 1:
        mapped = Plan(rng.choice(["map", "transform", "filter", "select"]), (Plan("records", (), (300, 23)),), ())
        before = Plan("mix", (before, mapped), ((1.0, 3.0), 5, "v"))
    sizes = random_sizes(rng) if seed % 3 == 2 else {}
    before = random_spans(rng) if sizes else before
    after = rng.choices(AFTER_SHARD, k=rng.randrange(4))
    ending = rng.choice(["batch", "batch", "batch", "batch and map", "bucket", "pack", "rows"])
    ending = "budget" if ending == "batch" and seed % 4 == 1 else ending
    own_shard = rng.random() < 0.4 or not talks or "part" in repr(before)
    flaky = ending != "pack" and rng.random() < 0.25
    ragged = "v" if seed % 2 and ending not in ("pack", "rows") else None
    packing = {"method": "best_fit", "buffer": [3, 8, None][seed // 4 % 3]} if seed % 4 else {}
    even = "exact" if rng.random() < 0.25 else "steps"
    case = Case(before, after, ending, even, own_shard, flaky, ragged, sizes, packing)
    stops = [*(rng.randrange(5) for _ in range(rng.randrange(3))), None]
    workers = 2 if talks and len(stops) == 1 and rng.random() < 0.4 else 0
    return case, [Phase(rng.randint(1, 4), rng.randint(2, 4), stop, workers, rng.random() < 0.5) for stop in stops]


def whole_plan(case, shard=()):
    plan = Plan("shard", (case.before,), shard) if shard else case.before
    for name, arguments in case.after:
        plan = Plan(name, (plan,), arguments)
    return plan


def fail_on_first_rank(rank, row):
    if rank == 0 and row["id"] % 5 == 1:
        raise OSError("a read timed out")
    return row


def as_tokens(row):
    return {"id": np.full(1 + row["id"] % 3, row["id"])}


def pipeline(case, phase, folder, rank, group):
    ds = build(whole_plan(case, (rank, phase.world, case.even, group) if case.own_shard else ()), folder, None)
    if case.flaky:
        ds = ds.map(partial(fail_on_first_rank, rank)).skip_errors()
    if case.ragged:
        ds = ds.map(lambda row: row | {"v": as_tokens(row)["id"]})
    if case.ending == "bucket":
        return ds.bucket("v", [1, 3], phase.size, pad=-1, ragged=case.ragged)
    if case.ending == "budget":
        ds = ds.map(lambda row: row | {"seconds": 1 + row["id"] % 3 / 8})
        return ds.bucket("seconds", max_tokens=phase.size + 0.9, pad=-1, ragged=case.ragged)
    if case.ending == "pack":
        ds = ds.map(as_tokens).pack("id", 4, pad=-1, **case.packing)
    ds = ds if case.ending == "rows" else ds.batch(phase.size, pad=-1, ragged=case.ragged)
    return ds.map(dict) if case.ending == "batch and map" else ds


def set_sizes(case):
    """`tune` undoes it here, and the pool's processes keep it only until their next case."""
    for name in "span_bytes", "window_bytes":
        setattr(settings, name, getattr(Settings(**case.sizes), name))


def run_rank(case, phase, folder, talks, state, rank):
    """The ids in each step, and the state after them."""
    group = rank_pool.group(phase.world) if talks else None
    set_sizes(case)
    ds = pipeline(case, phase, folder, rank, group)
    owner = ds.to_torch(even=case.even, group=group) if talks else iter(ds)
    if state is not None:
        owner.load_state_dict(state)
        if talks:
            owner.set_epoch(0)
    steps = owner
    if phase.workers:
        from torch.utils.data import DataLoader

        steps = DataLoader(owner, batch_size=None, num_workers=phase.workers, multiprocessing_context="fork")
    found = []
    for step in itertools.islice(steps, phase.steps):
        found.append(ids := np.asarray(step["id"]).tolist())
        if case.ragged:
            assert step["v"].tolist() == [[number] * (1 + number % 3) for number in ids]
            assert (step["v"].offsets[0], step["v"].offsets[-1]) == (0, len(step["v"].values))
    return found, None if phase.steps is None else json.loads(json.dumps(owner.state_dict()))


def check(seed, folder, run):
    talks = run is not None
    run = run or (lambda world, job: list(map(job, range(world))))
    case, phases = draw(seed, talks)
    set_sizes(case)
    build(case.before, folder, None)
    expected = Counter(row["id"] for row in reference.run(whole_plan(case), epoch=0))
    if case.ending == "pack":
        expected = Counter({number: count * (1 + number % 3) for number, count in expected.items()})
    seen, states = Counter(), None
    for phase in phases:
        # A failure on one rank cannot be told from another's state, unless the ranks have talked.
        one = states and phase.one_state and case.even == "steps" and (talks or not case.flaky)
        one = one and not any(state["ended"] for state in states)
        job = partial(run_rank, case, phase, folder, talks)
        try:
            try:
                results = run(phase.world, partial(job, states[-1] if one else states))
            except fl.FeedlineError as error:
                if not (one and case.own_shard and "list of all the ranks" in str(error)):
                    raise
                results = run(phase.world, partial(job, states))
        except fl.FeedlineError as error:
            few = "cannot give" in str(error) and (expected - seen).total() < 6 * phase.world * max(phase.workers, 1)
            mute = not talks and "outside torch" in str(error)
            assert case.even == "steps" and (few or mute), (error, case, phases)
            return
        steps, states = map(list, zip(*results))
        if case.even == "steps":
            assert max(map(len, steps)) - min(map(len, steps)) <= (case.ending == "rows") * 4, (case, phases)
        for step in itertools.chain(*steps):
            assert case.ending == "rows" or 0 < len(step) <= phase.size, (case, phases)
            seen.update(number for number in np.ravel(step).tolist() if number >= 0)
        if phase.steps is None or all(state["ended"] for state in states):
            break
    assert not seen - expected, (case, phases)
    assert all(case.flaky and number % 5 == 1 for number in expected - seen), (case, phases)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("records")


@pytest.fixture(scope="module")
def ranks():
    pytest.importorskip("torch")
    with rank_pool.ranks() as pool:
        yield pool


@pytest.mark.parametrize("seed", SEEDS)
def test_ranks_that_cannot_talk(seed, folder, tune):
    tune(block_rows=[1, 7, None][seed // 3 % 3])
    check(seed, folder, None)


@pytest.mark.parametrize("seed", SEEDS)
def test_ranks_under_torch_distributed(seed, folder, ranks, tune):
    tune()
    check(seed, folder, ranks.run)


isolation.isolate(globals())
