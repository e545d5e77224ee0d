"""What a pass shows the other ranks as it starts, and what it refuses if there are none to talk to."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any

from feedline._plan import fingerprint, properties
from feedline._plan import nodes as n
from feedline._plan.distribution import Worker, merged, refuse_undealt_inputs
from feedline._protocols.source import Source
from feedline._runtime.checkpoints.format import Start
from feedline._runtime.distributed.peers import Peers, find_peers
from feedline._runtime.distributed.rendezvous import Rendezvous
from feedline.errors import PlanError

_data: weakref.WeakKeyDictionary[Source, list[str]] = weakref.WeakKeyDictionary()


def meet(
    plan: n.Node, running: n.Node, start: Start, worker: Worker | None, peers: Peers | None, replicas: Peers | None
) -> Rendezvous | None:
    """Join the other ranks' passes, if there are any. Refuses a plan that cannot be right without them.

    `replicas` are ranks that each read all the rows.
    """
    if replicas is not None:
        return _rendezvous(replicas.connect(), replicas, plan, start, worker, True)
    requests = properties.requests(merged(plan))
    if len({(each.rank, each.world) for each in requests}) != 1 or (request := requests[0]).world == 1:
        return None
    if worker is not None and worker.number and isinstance(running, n.Take) and not running.count:
        return None
    peers = request.group or peers or find_peers()
    ours = peers is not None and (peers.rank, peers.world) == (request.rank, request.world)
    if ours or request.even == "steps":
        refuse_undealt_inputs(plan)
    exchange = next((each for each in running.walk() if isinstance(each, n.Exchange)), None)
    store = peers.connect() if peers is not None and ours else None
    if exchange is not None and exchange.required:
        _check_evenable(exchange, request, talks=store is not None)
    return _rendezvous(store, peers, merged(plan), start, worker, exchange is not None)


def _rendezvous(
    store: Any, peers: Peers | None, plan: n.Node, start: Start, worker: Worker | None, by_worker: bool
) -> Rendezvous | None:
    if peers is None or store is None:
        return None
    requests = properties.requests(plan)
    nodes = [node for request in requests for node in properties.stages(request)]
    number, count = (0, 1) if worker is None else (worker.number, worker.count)
    # A random step may have a seed for each rank, as it does not choose rows.
    stages = [
        fingerprint.stage(node, ("rank", "seed") if isinstance(node, n.RandomStep) else ("rank",)) for node in nodes
    ]
    description = {
        "stages": stages,
        "data": fingerprint.digest(_data_of(node.source) for node in nodes if isinstance(node, n.Read)),
        "seeds": [seed.value for request in requests for seed in properties.seeds(request)],
        "workers": [number, count * by_worker],
        "epoch": " and ".join(map(str, dict.fromkeys(_epochs_dealt(plan, start.epoch)))) or "any",
        "step": "any" if requests[0].even == "exact" else start.steps,
        "changes": fingerprint.digest(
            [start.history, list(start.earlier_deals), list(filter(None, start.earlier_weights))]
        ),
    }
    return Rendezvous(store, peers, f"{requests[0].call_site}/{number}", description)


def _epochs_dealt(node: n.Node, epoch: int) -> Iterator[int]:
    """Those on which the order of the rows that are dealt depends."""
    if isinstance(node, n.Distribute):
        yield from [epoch] * properties.reordered(node)
        return
    epoch = node.number if isinstance(node, n.Epoch) else 0 if isinstance(node, n.Cache) else epoch
    for child in node.children:
        yield from _epochs_dealt(child, epoch)


def _data_of(source: Source) -> list[str]:
    """Files are read once. What is in memory may be reordered at any time."""
    if source not in _data or source.given is not None:
        _data[source] = [digest for _, digest in source.digests()]
    return _data[source]


def _as_called(node: n.Node) -> str:
    batch = properties.beneath(node.children[0], n.OneToOne)
    return "map_batches" if isinstance(batch, n.Batch) and batch.pad.uneven_as_objects else node.key


def _check_evenable(exchange: n.Exchange, request: n.Distribute, *, talks: bool) -> None:
    if not talks:
        kinds = n.Filter | n.SkipErrors | n.FlatMap | n.Pack | n.Bucket | n.Unbatch
        cause = next((f"after {_as_called(each)}()" for each in exchange.walk() if isinstance(each, kinds)), "here")
        raise PlanError(
            f"{cause}, no rank knows how many steps the others will take, and outside torch.distributed they cannot "
            "tell each other, so they would not end together",
            'Give shard() even="exact" to accept uneven steps',
            "or take a fixed number of steps over a repeat(), as in ds.repeat().batch(size).take(steps)",
        )
    if exchange.even == "steps" and isinstance(exchange.input, n.Batch) and exchange.input.size == 1:
        raise properties.uneven("an unknown number of batches of one row", request.world)
