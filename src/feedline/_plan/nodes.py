"""The nodes of a plan. Most hold the checked arguments of the public call with the same name."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from feedline._columns.block import Block, Row
from feedline._columns.collate import Padding
from feedline._columns.column import Array
from feedline._columns.step import BlockStep, Step
from feedline._formats.source import Source, Table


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

    def agree(self, value: int) -> None:
        """Replace a drawn seed by one that every process has, unless it has been replaced already."""
        if self.drawn and not self.agreed:
            self.value, self.agreed = value, True

    def __repr__(self) -> str:
        return "None" if self.drawn else str(self.value)


class Kept:
    """What a pass learned that later passes reuse. A pickled copy starts without it."""

    table: Table | None = None
    count: tuple[object, int] | None = None
    """A number of rows, after what identifies the data that was counted."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Kept, ()


@dataclass(frozen=True, eq=False)
class Node:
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

    def forget(self, seed: Seed) -> None:
        """Drop what caches and splits kept under a seed whose value has changed."""
        for node in self.walk():
            if isinstance(node, Cache | Split) and any(getattr(each, "seed", None) is seed for each in node.walk()):
                node.kept.table = node.kept.count = None


@dataclass(frozen=True, eq=False)
class Read(Node):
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
class Map(OneToOne):
    function: Callable[[Row], Any]
    workers: int | None = None
    processes: bool = False


@dataclass(frozen=True, eq=False)
class Transform(OneToOne):
    column: str
    step: Step
    seeds: tuple[int, ...]
    """One for each step that was fused into `step`."""
    seed: int | None = None


@dataclass(frozen=True, eq=False)
class Compute(OneToOne):
    """A transform of whole rows."""

    step: BlockStep
    seeds: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Select(OneToOne):
    columns: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Rename(OneToOne):
    names: dict[str, str]


@dataclass(frozen=True, eq=False)
class Prefetch(OneToOne):
    size: int


@dataclass(frozen=True, eq=False)
class Filter(Unary):
    function: Callable[[Row], Any]


@dataclass(frozen=True, eq=False)
class FlatMap(Unary):
    function: Callable[[Row], Any]


class SkipErrors(Unary):
    pass


@dataclass(frozen=True, eq=False)
class Shuffle(Unary):
    seed: Seed


@dataclass(frozen=True, eq=False)
class BufferShuffle(Unary):
    seed: Seed
    buffer: int


@dataclass(frozen=True, eq=False)
class Shard(Unary):
    rank: int
    world: int
    even: Literal["pad", "drop", "exact"]


@dataclass(frozen=True, eq=False)
class Skip(Unary):
    count: int


@dataclass(frozen=True, eq=False)
class Take(Unary):
    count: int


@dataclass(frozen=True, eq=False)
class Repeat(Unary):
    count: int | None


@dataclass(frozen=True, eq=False)
class Split(Unary):
    sizes: tuple[int, ...] | tuple[float, ...]
    part: int
    seed: int | None
    kept: Kept


@dataclass(frozen=True, eq=False)
class Pick(Unary):
    """Rows of a seekable input, chosen by position: what a sampler does."""

    function: Callable[[int, int], Array]
    """Given the input's length and the epoch, the positions in order. They may repeat."""


@dataclass(frozen=True, eq=False)
class Custom(Unary):
    """An operator that the engine lacks, for the compat layers. Resuming runs it again from the start."""

    function: Callable[[Iterator[Block], Any], Iterator[Block]]
    """Given the input's blocks, with their faults and losses, and the runtime's context. It need not mark its own."""
    step: int = 1
    """How many rows of the input it takes for each that it gives."""


@dataclass(frozen=True, eq=False)
class Epoch(Unary):
    number: int


@dataclass(frozen=True, eq=False)
class Batch(Unary):
    size: int
    drop_remainder: bool
    pad: Padding


@dataclass(frozen=True, eq=False)
class Bucket(Unary):
    column: str
    boundaries: tuple[int, ...]
    sizes: tuple[int, ...]
    drop_remainder: bool
    pad: Padding


@dataclass(frozen=True, eq=False)
class Pack(Unary):
    columns: tuple[str, ...]
    length: int
    split: bool
    pad: Padding


class Unbatch(Unary):
    pass


@dataclass(frozen=True, eq=False)
class Cache(Unary):
    path: str | None
    kept: Kept
    written: Node
    """The input as the user wrote it, which rewrites leave alone."""


class Concat(Combined):
    pass


class Zip(Combined):
    pass


class Interleave(Combined):
    pass


@dataclass(frozen=True, eq=False)
class Mix(Combined):
    weights: tuple[float, ...]
    seed: Seed
