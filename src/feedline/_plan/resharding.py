"""The plan for the rest of an epoch, when the ranks or the batches are not those that saved the states.

The last stages, up to the batch, are the new plan's. Beneath them run the old ranks' pipelines, from their states:

- If rows are dealt to stages that only hold them for a while, each old pipeline goes to one new rank and runs up to the
  furthest row that any had read. The rows from there on are dealt afresh.
- If a stage needs its whole share (a cache, a full shuffle), each old pipeline runs to its end on one new rank.
- If the ranks must end together without talking, each reads all that is left and keeps its share.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

from feedline._columns.block import State
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.distribution import share_of
from feedline._plan.equal_steps import evened
from feedline.errors import PlanError

_EVENING = n.Exchange | n.EvenSteps
_HOLDS_FOR_A_WHILE = n.FlatMap | n.Unbatch | n.Batch | n.Bucket | n.Pack | n.BufferShuffle | n.Combined
ENDED: State = {"ended": True}


def last_stages(plan: n.Node) -> list[n.Unary]:
    """From the top down, those that can be taken off a state, leaving the position of the rows that go into them."""
    found: list[n.Unary] = []
    while isinstance(plan, n.Unary) and (
        plan.stateless
        or isinstance(plan, _EVENING | n.Take)
        or (isinstance(plan, n.Batch | n.Bucket) and not any(each.batches for each in found))
    ):
        found.append(plan)
        if isinstance(plan, n.Bucket):
            break
        plan = plan.input
    return found


def resharded(
    plan: n.Node,
    request: n.Distribute,
    earlier: Sequence[tuple[n.Node, State]],
    progress: Mapping[str, n.Progress] | None,
) -> n.Node:
    """`earlier` has each old rank's plan and position. `progress` is None if it is not known for these places."""
    stages = [each for each in last_stages(plan) if not isinstance(each, _EVENING)]
    talks = any(isinstance(each, n.Exchange) and (each.required or request.implicit) for each in last_stages(plan))
    remainders = [_Remainder(*each) for each in earlier]
    depth = len(remainders[0].stages)
    if [type(each) for each in stages[:depth]] != [type(each) for each in remainders[0].stages]:
        raise PlanError("this state was saved with another even=, which deals rows in another place", "change it back")
    body = stages[depth - 1].input if depth else plan
    while isinstance(body, _EVENING):
        body = body.input
    endless, left = properties.endless(body), [each.rows for each in remainders]
    apart = endless or talks or request.even == "exact"
    if apart and progress is not None and _holds_for_a_while(body) and not any(each.whole for each in remainders):
        own = [_until(each, progress) for each in left[request.rank :: request.world] if each is not None]
        rows: n.Node = n.Remainders((*own, _limited(body, progress, "start")), in_turn=False)
    elif apart and not endless and (talks or progress is not None):
        rows = n.Remainders(_some(left[request.rank :: request.world], body), in_turn=False)
    else:
        rows = n.Shard(n.Remainders(_some(left, body), in_turn=True), request.rank, request.world, "exact", site=0)
    for number, stage in reversed(list(enumerate(stages[:depth]))):
        if isinstance(stage, n.Take):
            stage = _rest_of_take(
                stage, [each.taken[number] for each in remainders], remainders[0].stages[number], request
            )
        rows = stage.with_children([rows])
    return evened(rows, request, portable=properties.contains(plan, n.Exchange))


class _Remainder:
    """The rows that one old rank had left, beneath its last stages."""

    def __init__(self, plan: n.Node, state: State) -> None:
        self.stages: list[n.Unary] = []
        self.taken: dict[int, int] = {}
        self.whole = False
        """Whether its batches were cut to even out the steps, so that they must be made again as they were."""
        for stage in last_stages(plan):
            ended = state == ENDED
            if isinstance(stage, n.EvenSteps):
                self.whole, self.rows = True, None if ended else n.Resumed(stage, state)
                if isinstance(stage.input, n.Batch):
                    self.stages.append(stage.input)
                    self.rows = None if ended else n.Resumed(n.Unbatch(n.Resumed(stage, state)), None)
                return
            if isinstance(stage, n.Take):
                self.taken[len(self.stages)] = stage.count if ended else (state or {}).get("rows", 0)
            self.stages += [] if isinstance(stage, n.Exchange) else [stage]
            plan = stage.input
            if isinstance(stage, n.Bucket):
                plan = n.Undelivered(plan, stage.column, stage.boundaries, stage.multiple)
            elif state is not None and not ended and not stage.stateless:
                state = state["held"]["input"][0] if isinstance(stage, n.Batch) else state["input"]
        self.rows = None if state == ENDED else n.Resumed(plan, state)


def _rest_of_take(stage: n.Take, taken: list[int], old: n.Node, request: n.Distribute) -> n.Take:
    assert isinstance(old, n.Take)
    if old.total is None:
        return dataclasses.replace(stage, count=old.count - max(taken))
    return share_of(dataclasses.replace(stage, count=old.total - sum(taken)), request)


def _some(remainders: Sequence[n.Node | None], like: n.Node) -> tuple[n.Node, ...]:
    return tuple(filter(None, remainders)) or (n.Resumed(n.Take(like, 0), None),)


def _holds_for_a_while(node: n.Node, repeated: bool = False) -> bool:
    """Whether ending the dealing early only leaves out rows, and each place sees its epochs in rising order."""
    if properties.is_site(node) or not properties.sites(node):
        return True
    if isinstance(node, n.Repeat | n.Epoch):
        return not repeated and _holds_for_a_while(node.input, isinstance(node, n.Repeat))
    if isinstance(node, n.Batch | n.Bucket) and node.drop_remainder:
        return False
    if isinstance(node, n.Zip):
        return all(properties.is_site(properties.beneath(each, n.OneToOne)) for each in node.inputs)
    plain = (
        node.stateless or isinstance(node, _HOLDS_FOR_A_WHILE) or (isinstance(node, n.Shuffle) and not node.seekable)
    )
    return plain and all(properties.sites(each) and _holds_for_a_while(each, repeated) for each in node.children)


def _until(remainder: n.Node, progress: Mapping[str, n.Progress]) -> n.Node:
    return remainder.with_children([_limited(remainder.children[0], progress, "stop")])


def _limited(node: n.Node, progress: Mapping[str, n.Progress], side: str) -> n.Node:
    if properties.is_site(node):
        start, stop = (
            tuple(progress.get(node.name, (0, 0))) if side == each else getattr(node, each)
            for each in ("start", "stop")
        )
        return dataclasses.replace(node, even="exact", batch_size=0, start=start, stop=stop)  # type: ignore[arg-type]
    if isinstance(node, n.Resumed):
        return node
    if isinstance(node, n.Mix) and side == "start":
        node = dataclasses.replace(node, earlier=()) if properties.sites(node) else node
    return node.with_children([_limited(child, progress, side) for child in node.children])
