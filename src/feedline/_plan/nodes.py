"""The nodes of a plan. Most hold the checked arguments of the public call with the same name."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeAlias

from feedline._columns.block import Block, Row, State
from feedline._columns.collate import Padding
from feedline._columns.column import Array
from feedline._columns.step import BlockStep, Step
from feedline._plan.epoch_counter import EpochCounter
from feedline._protocols.source import Source, Table

Even: TypeAlias = Literal["steps", "pad", "drop", "exact"]
Strategy: TypeAlias = Literal["permutation", "window"]
Progress: TypeAlias = tuple[int, int]
"""An epoch, as the stage sees it, and a position within that."""
END = 1 << 62
"""A position past any row."""
NEVER: Progress = (1 << 1024, 0)
"""Each endless `repeat` multiplies the epoch of what it repeats by 2 ** 32."""


class Cuts:
    """The rows at which `take` and `skip` have cut one reshuffled dataset."""

    def __init__(self) -> None:
        self.takes: set[int] = set()
        self.skips: set[int] = set()


Boundary: TypeAlias = tuple[Cuts, int]
Cursors: TypeAlias = dict[Source, tuple[int, Callable[[], State]]]
"""For each generator, the last record that has been read, and the state after it."""


class Seed:
    """A seed that the user chose, or one drawn once for them.

    Loading a state overwrites a drawn seed in place, so that every dataset built on it (the other part of a
    split, say) agrees with the run that saved the state.
    """

    def __init__(self, chosen: int | None, *, every_epoch: bool = False) -> None:
        self.drawn, self.agreed = chosen is None, False
        self.every_epoch = every_epoch
        """It gives the same order in every epoch."""
        self.value = int.from_bytes(os.urandom(6), "little") if chosen is None else chosen
        self.epochs = EpochCounter()
        self.cuts: set[Cuts] = set()

    def agree(self, value: int) -> None:
        """Replace a drawn seed by one that every process has, unless it has been replaced already."""
        if self.drawn and not self.agreed:
            self.value, self.agreed = value, True

    def __repr__(self) -> str:
        return "None" if self.drawn else str(self.value)


class NodeCache:
    """What a pass learned that later passes reuse. A pickled copy starts without it."""

    table: Table | None = None
    code: list[str] | None = None
    """The part of a cache file's label that stands for the user's code."""
    checksums: tuple[object, Array] | None = None
    """A byte for each row that was counted, after what identifies the data."""

    def __init__(self) -> None:
        self.cursors: Cursors = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return NodeCache, ()


@dataclass(frozen=True, eq=False)
class Node:
    key: ClassVar[str]
    """What saved states and cache files call this stage. Stored data holds it, so it outlasts any renaming."""

    def arguments(self) -> dict[str, object]:
        """What decides the rows, under the names that stored data holds. A user's function is not among them."""
        return {}

    @property
    def children(self) -> tuple[Node, ...]:
        return ()

    def with_children(self, children: Sequence[Node]) -> Node:
        return self

    def walk(self) -> Iterator[Node]:
        """This node and all that feed it, sources first."""
        for child in self.children:
            yield from child.walk()
        yield self

    def rewritten(self, rule: Callable[[Node], Node]) -> Node:
        """The plan with a rule applied to each node, in the order of `walk`."""
        return rule(self.with_children([child.rewritten(rule) for child in self.children]))

    def restore_seeds(self, saved: Iterable[tuple[Seed, int]]) -> None:
        for seed, value in saved:
            seed.agreed = True
            if seed.value != value:
                seed.value = value
                self.forget(seed)

    def forget(self, seed: Seed) -> None:
        """Drop what caches and splits kept under a seed whose value has changed."""
        for node in self.walk():
            if isinstance(node, Cache | Split) and any(getattr(each, "seed", None) is seed for each in node.walk()):
                node.kept.table = node.kept.checksums = None


@dataclass(frozen=True, eq=False)
class Read(Node):
    key = "read"
    source: Source


@dataclass(frozen=True, eq=False)
class Unary(Node):
    input: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.input,)

    def with_children(self, children: Sequence[Node]) -> Node:
        return dataclasses.replace(self, input=children[0])


@dataclass(frozen=True, eq=False)
class Combined(Node):
    inputs: tuple[Node, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.inputs

    def with_children(self, children: Sequence[Node]) -> Node:
        return dataclasses.replace(self, inputs=tuple(children))


class OneToOne(Unary):
    """Gives one row for each row, and has no state: rows may be reordered or left out on either side of it."""


@dataclass(frozen=True, eq=False)
class Draws:
    """Marks a random step of the native API, whose seeds `prepare` salts so that draws do not repeat by accident."""

    seeded: bool
    epochs: EpochCounter = dataclasses.field(default_factory=EpochCounter)


@dataclass(frozen=True, eq=False)
class Map(OneToOne):
    key = "map"
    function: Callable[..., Any]
    workers: int | None = None
    processes: bool = False


@dataclass(frozen=True, eq=False)
class RandomMap(Map):
    """Its function also takes a generator."""

    key = "random_map"
    seeds: tuple[int, ...] = ()
    seed: int | None = None
    draws: Draws | None = None
    by_content: bool = False

    def arguments(self) -> dict[str, object]:
        return {"seed": self.seed}


@dataclass(frozen=True, eq=False)
class Transform(OneToOne):
    key = "transform"
    column: str
    step: Step
    seeds: tuple[int, ...]
    """One for each step that was fused into `step`."""
    seed: int | None = None
    draws: Draws | None = None
    by_content: bool = False

    def arguments(self) -> dict[str, object]:
        return {"_column": self.column, "_step": self.step, "seed": self.seed}


@dataclass(frozen=True, eq=False)
class Compute(OneToOne):
    """A transform of whole rows."""

    key = "compute"
    step: BlockStep
    seeds: tuple[int, ...]

    def arguments(self) -> dict[str, object]:
        return {"_step": self.step}


@dataclass(frozen=True, eq=False)
class Select(OneToOne):
    key = "select"
    columns: tuple[str, ...]

    def arguments(self) -> dict[str, object]:
        return {"columns": self.columns}


@dataclass(frozen=True, eq=False)
class Rename(OneToOne):
    key = "rename"
    names: dict[str, str]

    def arguments(self) -> dict[str, object]:
        return {"names": self.names}


@dataclass(frozen=True, eq=False)
class Prefetch(OneToOne):
    key = "prefetch"
    size: int

    def arguments(self) -> dict[str, object]:
        return {"size": self.size}


@dataclass(frozen=True, eq=False)
class Filter(Unary):
    key = "filter"
    function: Callable[[Row], Any]


@dataclass(frozen=True, eq=False)
class FlatMap(Unary):
    key = "flat_map"
    function: Callable[[Row], Any]


class SkipErrors(Unary):
    key = "skip_errors"


@dataclass(frozen=True, eq=False)
class Shuffle(Unary):
    key = "shuffle"
    seed: Seed
    strategy: Strategy | None = None
    """`prepare` chooses it, unless a saved state has."""
    over_combined: bool = False
    """Whether `split` added it, for shuffles that are in the inputs of a combination."""

    def arguments(self) -> dict[str, object]:
        return {"seed": self.seed}


@dataclass(frozen=True, eq=False)
class BufferShuffle(Unary):
    key = "shuffle"
    seed: Seed
    buffer: int

    def arguments(self) -> dict[str, object]:
        return {"seed": self.seed, "buffer": self.buffer}


@dataclass(frozen=True, eq=False)
class Distribute(Unary):
    """What `shard` and `to_torch` ask for. `prepare` turns it into `Shard`, and what keeps the ranks in step."""

    key = "shard"
    rank: int
    world: int
    even: Even
    implicit: bool = False
    """Whether `to_torch` added it."""
    group: Any = None
    """The `Peers` that share the rows, if they are not all the ranks of `torch.distributed`."""
    origin: str = ""
    """Tells this call from others, in the same way on every rank."""

    def arguments(self) -> dict[str, object]:
        return {"rank": self.rank, "world": self.world, "even": self.even}


@dataclass(frozen=True, eq=False)
class Shard(Unary):
    """Every `world`-th row, by position."""

    key = "shard"
    rank: int
    world: int
    even: Even
    batch_size: int = 0
    """Under "steps", the size of the batches that the rows will go into."""
    site: int | None = None
    """Its number among the places where a `Distribute` deals rows. The inputs of a zip share one."""
    start: Progress = (0, 0)
    stop: Progress = NEVER
    """With `start`, the part of the input that it deals, after the number of ranks has changed."""

    def arguments(self) -> dict[str, object]:
        return {"rank": self.rank, "world": self.world, "even": self.even}


@dataclass(frozen=True, eq=False)
class WorkerShard(Unary):
    """Every `workers`-th run of rows."""

    key = "worker_shard"
    worker: int
    workers: int
    run: int

    def arguments(self) -> dict[str, object]:
        return {"worker": self.worker, "workers": self.workers, "run": self.run}


@dataclass(frozen=True, eq=False)
class EvenSteps(Unary):
    """Gives every rank the same number of batches, where each rank can count those of all."""

    key = "even_steps"
    world: int
    drop: bool


@dataclass(frozen=True, eq=False)
class Exchange(Unary):
    """Gives every rank the same number of batches by passing the surplus on, and the positions of all ranks."""

    key = "exchange"
    even: Even
    required: bool
    """Whether the steps would be uneven without it."""


@dataclass(frozen=True, eq=False)
class Resumed(Unary):
    """The rest of its input, from a state."""

    key = "resumed"
    state: State


@dataclass(frozen=True, eq=False)
class Undelivered(Unary):
    """The rows that a `Bucket` had not delivered, given its state."""

    key = "undelivered"
    column: str
    boundaries: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Skip(Unary):
    key = "skip"
    count: int
    boundary: Boundary | None = None

    def arguments(self) -> dict[str, object]:
        return {"count": self.count}


@dataclass(frozen=True, eq=False)
class Take(Unary):
    key = "take"
    count: int
    boundary: Boundary | None = None
    total: int | None = None
    """The number for all ranks together, if `count` is this rank's share of one."""

    def arguments(self) -> dict[str, object]:
        return {"count": self.count}


@dataclass(frozen=True, eq=False)
class Repeat(Unary):
    key = "repeat"
    count: int | None

    def arguments(self) -> dict[str, object]:
        return {"count": self.count}


@dataclass(frozen=True, eq=False)
class Split(Unary):
    key = "split"
    sizes: tuple[int, ...] | tuple[float, ...]
    part: int
    seed: int | None
    kept: NodeCache

    def arguments(self) -> dict[str, object]:
        return {"sizes": self.sizes, "part": self.part, "seed": self.seed}


@dataclass(frozen=True, eq=False)
class Pick(Unary):
    """Rows of a seekable input, chosen by position: what a sampler does."""

    key = "pick"
    function: Callable[[int, int], Array]
    """Given the input's length and the epoch, the positions in order. They may repeat."""


@dataclass(frozen=True, eq=False)
class Custom(Unary):
    """An operator that the engine lacks, for the compat layers. Resuming runs it again from the start."""

    key = "custom"
    function: Callable[[Iterator[Block], Any], Iterator[Block]]
    """Given the input's blocks, with their faults and losses, and the runtime's context. It need not mark its own."""
    step: int = 1
    """How many rows of the input it takes for each that it gives."""

    def arguments(self) -> dict[str, object]:
        return {"step": self.step}


@dataclass(frozen=True, eq=False)
class Epoch(Unary):
    key = "epoch"
    number: int

    def arguments(self) -> dict[str, object]:
        return {"number": self.number}


@dataclass(frozen=True, eq=False)
class Batch(Unary):
    key = "batch"
    size: int
    drop_remainder: bool
    pad: Padding

    def arguments(self) -> dict[str, object]:
        return {"size": self.size, "drop_remainder": self.drop_remainder, "pad": self.pad}


@dataclass(frozen=True, eq=False)
class Bucket(Unary):
    key = "bucket"
    column: str
    boundaries: tuple[int, ...]
    sizes: tuple[int, ...]
    drop_remainder: bool
    pad: Padding

    def arguments(self) -> dict[str, object]:
        named = {"boundaries": self.boundaries, "sizes": self.sizes, "drop_remainder": self.drop_remainder}
        return {"_column": self.column, **named, "pad": self.pad}


@dataclass(frozen=True, eq=False)
class Pack(Unary):
    key = "pack"
    columns: tuple[str, ...]
    length: int
    split: bool
    pad: Padding

    def arguments(self) -> dict[str, object]:
        return {"columns": self.columns, "length": self.length, "split": self.split, "pad": self.pad}


class Unbatch(Unary):
    key = "unbatch"


@dataclass(frozen=True, eq=False)
class Cache(Unary):
    key = "cache"
    path: str | None
    kept: NodeCache
    written: Node
    """The input as the user wrote it, which rewrites leave alone."""
    vouched: str | None = None
    """The user's key, which stands for all their code."""
    released_label: str | None = None
    """That of a file from an earlier release, for which the key vouches too."""


class Concat(Combined):
    key = "concat"


@dataclass(frozen=True, eq=False)
class Zip(Combined):
    key = "zip"
    strict: bool = False


class Interleave(Combined):
    key = "interleave"


@dataclass(frozen=True, eq=False)
class Mix(Combined):
    key = "mix"
    weights: tuple[float, ...]
    seed: Seed
    number: int = 0
    """Its place among the plan's mixes."""
    earlier: tuple[tuple[Progress, tuple[float, ...]], ...] = ()
    """Weights that a resumed state had, each after the draw at which they ceased to hold."""

    def arguments(self) -> dict[str, object]:
        return {"weights": self.weights, "seed": self.seed}


@dataclass(frozen=True, eq=False)
class Remainders(Combined):
    """What earlier ranks had left. Its rows keep their random numbers."""

    key = "remainders"
    in_turn: bool
