"""Runs the programs of `states.py` as one rank of several, to save their states or to resume from them.

A record is named `PROGRAM @ RANK/WORLD`. It has the `rows` of the second epoch, and `states` from that epoch, each with
the number of rows delivered before it. What all of them hold is stored once, as `common`. `moved` has the rows that
other ranks got from the middle state, where the release let them load it.
"""

import contextlib
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import feedline as fl
from tests.released.pipelines import brief
from tests.released.states import PROGRAMS

MOMENTS = "start", "middle", "last row", "ended"


def kind(key):
    return key.split()[0]


def parse(key):
    name, _, place = key.rpartition(" @ ")
    return name, *map(int, place.split("/"))


def moved_to(key, place):
    return f"{parse(key)[0]} @ {place}"


def keys():
    return [f"{name} @ {rank}/{world}" for name, (_, places) in PROGRAMS.items() for rank, world in places]


@contextlib.contextmanager
def process_group(rank, world):
    """PyTorch's fake group, which needs no other process and no network."""
    import torch.distributed
    import torch.testing._internal.distributed.fake_pg

    torch.distributed.init_process_group("fake", rank=rank, world_size=world, store=torch.distributed.HashStore())
    try:
        yield
    finally:
        torch.distributed.destroy_process_group()


@contextlib.contextmanager
def built(key):
    name, rank, world = parse(key)
    grouped = kind(key) in ("torch", "loader") and world > 1
    with process_group(rank, world) if grouped else contextlib.nullcontext():
        yield PROGRAMS[name][0](rank, world)


def start(key, program, state=None):
    """The rows of a pass, and the object that has its `state_dict`."""
    if kind(key) in ("torch", "loader"):
        if state is not None:
            program.load_state_dict(state)
        return iter(program), program
    rows = iter(program)
    if state is not None:
        rows.load_state_dict(state)
    return rows, rows


def saved(owner):
    return json.loads(json.dumps(owner.state_dict()))


def rest(key, state):
    with built(key) as program:
        return brief(start(key, program, state)[0])


def rest_with_a_stop(key, state, steps):
    """As `rest`, but the run is saved after some steps, and resumed from that."""
    with built(key) as program:
        rows, owner = start(key, program, state)
        first, state = brief(next(rows) for _ in range(steps)), saved(owner)
        del rows, owner
    return first + rest(key, state)


def states(entry):
    """For each moment, the state and the rows that were left."""
    rows = entry["rows"].split()
    return {name: (entry["common"] | own, rows[done:]) for name, (done, own) in zip(MOMENTS, entry["states"])}


def states_within_the_epoch(key, entry):
    """A loader that has ended goes on to the next epoch by itself."""
    return {name: found for name, found in states(entry).items() if (kind(key), name) != ("loader", "ended")}


def record(key):
    with built(key) as program:
        list(program)
        rows, owner = start(key, program)
        seen, after = [], [saved(owner)]
        for row in rows:
            seen += brief([row])
            after.append(saved(owner))
        assert len(seen) > 1, f"{key} has no middle"
        # An odd count stops between two workers' turns.
        found = [(done, after[done]) for done in (0, (len(seen) - 1) // 2 | 1, len(seen))]
        found.append((len(seen), saved(owner)))
    common = {name: value for name, value in after[0].items() if all(each.get(name, ()) == value for _, each in found)}
    own = [[done, {name: state[name] for name in state if name not in common}] for done, state in found]
    entry = {"rows": " ".join(seen), "common": common, "states": own}
    for moment, (state, left) in states_within_the_epoch(key, entry).items():
        assert rest(key, state) == left, f"{key} does not resume from its own state ({moment})"
    if kind(key) in ("shard", "torch"):
        entry["moved"] = {}
        for place in ["0/1", "0/2", "2/3"] if parse(key)[2] > 1 else ["1/2"]:
            if moved_to(key, place) != key:
                with contextlib.suppress(fl.FeedlineError):
                    entry["moved"][place] = " ".join(rest(moved_to(key, place), found[1][1]))
    return entry


def own_process():
    """For the drop-in layers' programs, as nothing can take a global seed back."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
