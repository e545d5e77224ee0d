"""The nodes of a plan. Most hold the checked arguments of the public call with the same name.

A node states what is true of its own stage, and `properties` and `schemas` add that up over a plan. Every default is
the cautious answer, so a new node is right before it states anything.
"""

# A node whose answer depends on its fields overrides the attribute with a property.
# mypy: disable-error-code="override"

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeAlias

from feedline._columns.block import Block, Row, State
from feedline._columns.collate import Padding
from feedline._columns.column import Array
from feedline._columns.per_row_step import BatchAxis
from feedline._columns.schema import Field, Schema, Shape, select_fields, type_string
from feedline._columns.step import BlockStep, Step
from feedline._plan.column_names import check_distinct, renamed
from feedline._plan.node_cache import NodeCache
from feedline._plan.seeds import Cuts, Draws, Seed
from feedline._protocols.source import Source
from feedline.errors import PlanError

Even: TypeAlias = Literal["steps", "pad", "drop", "exact"]
Strategy: TypeAlias = Literal["permutation", "window"]
Progress: TypeAlias = tuple[int, int]
"""An epoch, as the stage sees it, and a position within that."""
Boundary: TypeAlias = tuple[Cuts, int]
Axes: TypeAlias = tuple[BatchAxis, ...]
Classes: TypeAlias = dict[str, tuple[str, ...]]
Count: TypeAlias = Callable[["Node", int], int]
"""The rows of a node, exact if under a limit. The limit is what keeps `list(ds.take(3))` from indexing a terabyte."""

END = 1 << 62
"""A position past any row, and the length of what repeats for ever."""
NEVER: Progress = (1 << 1024, 0)
"""Each endless `repeat` multiplies the epoch of what it repeats by 2 ** 32."""
UNKNOWN_AXIS = BatchAxis(size=0, certain=False)
SEGMENT_IDS, POSITIONS = "segment_ids", "positions"


@dataclass(frozen=True, eq=False)
class Node:
    key: ClassVar[str]
    """What saved states and cache files call this stage. Stored data holds it, so it outlasts any renaming."""
    saved: ClassVar[tuple[str, ...]] = ()
    """The fields that decide its rows, whose names stored data holds too. It gives those with an underscore unnamed."""

    seekable: ClassVar = False
    """It gives rows by position if its inputs do. The compiler must then have a table for it."""
    seeks_if_endless: ClassVar = True
    countable: ClassVar = False
    """`length` works if its inputs can be counted."""
    changes_count: ClassVar = True
    """Inputs with equal numbers of rows may give unequal numbers."""
    reads_values: ClassVar = True
    """The values in its first input decide which rows there are, or their order."""
    known_columns: ClassVar = False
    """`schema` works, as no function makes its columns."""
    holds_rows: ClassVar = True
    """Its state lies before some rows that it has read, which resuming reads again."""
    stateless: ClassVar = False
    """Its state is that of its input."""
    row_by_row: ClassVar = False
    """What it makes of a row does not depend on the other rows."""
    divisible: ClassVar = False
    """Each rank may run it on its own share of the input."""
    on_demand: ClassVar = False
    """It calls user code, which must not run ahead of use."""
    runs_ahead: ClassVar = False
    """The user has asked for it to read its input ahead of use."""
    costly: ClassVar = False
    """It works on each row, so rows are better chosen before it."""
    random: ClassVar = False
    """It draws random numbers for each row."""
    fixes_order: ClassVar = False
    """It takes its input in the same order in every epoch."""
    batches: ClassVar[bool | None] = None
    """Whether its rows are batches. None: if those of its inputs are."""

    def arguments(self) -> dict[str, object]:
        """The values of `saved`. A user's function is not among them."""
        return {name: getattr(self, name.removeprefix("_")) for name in self.saved}

    @property
    def code(self) -> object:
        """The functions that it calls, which a cache file's label must cover."""
        return None

    @property
    def order_seed(self) -> Seed | None:
        return None

    @property
    def reorders(self) -> bool:
        """Whether it gives another order in each epoch."""
        return self.order_seed is not None and not self.order_seed.every_epoch

    def endless(self, inputs: list[bool]) -> bool:
        """Whether it repeats for ever, given which of its inputs do."""
        return any(inputs)

    def length(self, count: Count, enough: int) -> int | None:
        """Its number of rows, exact if under `enough`. None if only running it could tell."""
        return None

    def schema(self, *inputs: Schema) -> Schema | None:
        return inputs[0] if all(other == inputs[0] for other in inputs) else None

    def batch_axes(self, axes: Axes) -> Axes:
        """Those of a column, given those that it has in the input."""
        return axes if self.known_columns else (UNKNOWN_AXIS,) * len(axes)

    def input_column(self, column: str) -> str:
        return column

    def classes(self, classes: Classes) -> Classes:
        """The class names of each label column, given those of the inputs."""
        return classes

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
            if isinstance(node, Cache | Split) and any(each.order_seed is seed for each in node.walk()):
                node.kept.table = node.kept.checksums = None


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


class Positional(Node):
    """Which rows it gives depends on their positions alone. By default, it gives them all."""

    seekable = countable = known_columns = True
    changes_count = reads_values = holds_rows = False

    def length(self, count: Count, enough: int) -> int | None:
        return sum(count(child, enough) for child in self.children)


class OneToOne(Positional, Unary):
    """Gives one row for each row, and has no state: rows may be reordered or left out on either side of it."""

    stateless = row_by_row = True


class DecidesRows(Unary):
    """What user code does with a row decides what becomes of it, so ranks and runs may disagree."""

    row_by_row = True


class Calls(Node):
    """It calls a function that a user or a drop-in layer has given."""

    function: Callable[..., Any]
    on_demand = True

    @property
    def code(self) -> object:
        return self.function


@dataclass(frozen=True, eq=False)
class Read(Positional):
    key, batches = "read", False
    source: Source

    @property
    def seekable(self) -> bool:
        return self.source.seekable

    @property
    def countable(self) -> bool:
        return self.source.seekable or not self.source.runs_user_code

    @property
    def on_demand(self) -> bool:
        return self.source.runs_user_code

    def length(self, count: Count, enough: int) -> None:
        """Counting a source reads files, so it is left to the runtime."""

    def classes(self, classes: Classes) -> Classes:
        names = self.source.classes
        return {"label": names} if names else {}


# Row by row


class _Rewrites(OneToOne):
    """A function makes all its columns."""

    known_columns, costly = False, True

    def batch_axes(self, axes: Axes) -> Axes:
        return tuple(axis._replace(certain=False) for axis in axes)


@dataclass(frozen=True, eq=False)
class Map(Calls, _Rewrites):
    key = "map"
    function: Callable[..., Any]
    workers: int | None = None
    processes: bool = False

    @property
    def runs_ahead(self) -> bool:
        return self.workers is not None

    def classes(self, classes: Classes) -> Classes:
        # A function of that one column is taken to number the classes anew.
        return {column: each for column, each in classes.items() if column != getattr(self.function, "column", "")}


@dataclass(frozen=True, eq=False)
class RandomMap(Map):
    """Its function also takes a generator."""

    key, random = "random_map", True
    saved = ("seed",)
    seeds: tuple[int, ...] = ()
    seed: int | None = None
    draws: Draws | None = None
    by_content: bool = False


@dataclass(frozen=True, eq=False)
class Transform(OneToOne):
    key, costly = "transform", True
    saved = "_column", "_step", "seed"
    column: str
    step: Step
    seeds: tuple[int, ...]
    """One for each step that was fused into `step`."""
    seed: int | None = None
    draws: Draws | None = None
    by_content: bool = False

    @property
    def random(self) -> bool:
        return self.step._random

    def schema(self, schema: Schema) -> Schema | None:
        given = select_fields(schema, [self.column])[self.column]
        field = self.step._fixed or self.step._field(given)
        return None if field is None else {**schema, self.column: field}


@dataclass(frozen=True, eq=False)
class Compute(_Rewrites):
    """A transform of whole rows."""

    key = "compute"
    saved = ("_step",)
    step: BlockStep
    seeds: tuple[int, ...]

    @property
    def random(self) -> bool:
        return self.step.random

    @property
    def code(self) -> object:
        return self.step


@dataclass(frozen=True, eq=False)
class Select(OneToOne):
    key = "select"
    saved = ("columns",)
    columns: tuple[str, ...]

    def schema(self, schema: Schema) -> Schema:
        return select_fields(schema, self.columns)

    def classes(self, classes: Classes) -> Classes:
        return {column: each for column, each in classes.items() if column in self.columns}


@dataclass(frozen=True, eq=False)
class Rename(OneToOne):
    key = "rename"
    saved = ("names",)
    names: dict[str, str]

    def schema(self, schema: Schema) -> Schema:
        return dict(zip(renamed(schema, self.names), schema.values()))

    def input_column(self, column: str) -> str:
        return next((old for old, new in self.names.items() if new == column), column)

    def classes(self, classes: Classes) -> Classes:
        return {self.names.get(column, column): each for column, each in classes.items()}


@dataclass(frozen=True, eq=False)
class Prefetch(OneToOne):
    key, runs_ahead = "prefetch", True
    saved = ("size",)
    size: int


@dataclass(frozen=True, eq=False)
class Lookahead(OneToOne):
    """Lets user code make `size` rows at a time, on the reading thread."""

    key = "lookahead"
    size: int


@dataclass(frozen=True, eq=False)
class Filter(Calls, DecidesRows):
    key, stateless, holds_rows = "filter", True, False
    function: Callable[..., Any]
    on_blocks: bool = False
    """The function takes a block, and gives it back (less any column that only served to decide) with a mask."""

    @property
    def known_columns(self) -> bool:
        return not self.on_blocks


@dataclass(frozen=True, eq=False)
class FlatMap(Calls, DecidesRows):
    key, batches = "flat_map", False
    function: Callable[[Row], Any]


class SkipErrors(DecidesRows):
    key = "skip_errors"
    stateless = known_columns = True
    reads_values = holds_rows = False


# Order and position


@dataclass(frozen=True, eq=False)
class _Shuffles(Positional, Unary):
    key = "shuffle"
    holds_rows = divisible = True
    seed: Seed

    @property
    def order_seed(self) -> Seed:
        return self.seed


@dataclass(frozen=True, eq=False)
class Shuffle(_Shuffles):
    saved = ("seed",)
    seeks_if_endless = False
    strategy: Strategy | None = None
    """`prepare` chooses it, unless a saved state has."""
    over_combined: bool = False
    """Whether `split` added it, for shuffles that are in the inputs of a combination."""

    @property
    def seekable(self) -> bool:
        return self.strategy != "window"


@dataclass(frozen=True, eq=False)
class BufferShuffle(_Shuffles):
    seekable = False
    saved = "seed", "buffer"
    buffer: int


@dataclass(frozen=True, eq=False)
class Skip(Positional, Unary):
    key = "skip"
    saved = ("count",)
    count: int
    boundary: Boundary | None = None

    def length(self, count: Count, enough: int) -> int:
        return max(count(self.input, enough + self.count) - self.count, 0)


@dataclass(frozen=True, eq=False)
class Take(Positional, Unary):
    key = "take"
    saved = ("count",)
    count: int
    boundary: Boundary | None = None
    total: int | None = None
    """The number for all ranks together, if `count` is this rank's share of one."""

    def endless(self, inputs: list[bool]) -> bool:
        return False

    def length(self, count: Count, enough: int) -> int:
        return min(self.count, count(self.input, min(enough, self.count)))


@dataclass(frozen=True, eq=False)
class Repeat(Positional, Unary):
    key, divisible = "repeat", True
    saved = ("count",)
    count: int | None

    def endless(self, inputs: list[bool]) -> bool:
        return self.count is None or (self.count > 0 and inputs[0])

    def length(self, count: Count, enough: int) -> int:
        times = max(enough, END) if self.count is None else self.count
        return times and times * count(self.input, enough)


@dataclass(frozen=True, eq=False)
class Split(Positional, Unary):
    key, fixes_order = "split", True
    saved = "sizes", "part", "seed"
    sizes: tuple[int, ...] | tuple[float, ...]
    part: int
    seed: int | None
    kept: NodeCache

    def length(self, count: Count, enough: int) -> int:
        start, stop = self.bounds(count(self.input, END))
        return stop - start

    def bounds(self, total: int) -> tuple[int, int]:
        """Where the part starts and stops, among `total` rows."""
        if isinstance(self.sizes[0], float):
            # Rounding the running total, not each part, leaves no row out.
            edges = [round(math.fsum(self.sizes[:part]) * total) for part in range(len(self.sizes))] + [total]
            return min(edges[self.part], total), min(edges[self.part + 1], total)
        if sum(self.sizes) != total:
            raise PlanError(
                f"split sizes {list(self.sizes)} add up to {sum(self.sizes)}, but there are {total} rows",
                "Give sizes that add up, or fractions such as [0.8, 0.2]",
            )
        start = int(sum(self.sizes[: self.part]))
        return start, start + int(self.sizes[self.part])


@dataclass(frozen=True, eq=False)
class Pick(Calls, Positional, Unary):
    """Rows of a seekable input, chosen by position: what a sampler does."""

    key, reorders, on_demand = "pick", True, False
    function: Callable[[int, int], Array]
    """Given the input's length and the epoch, the positions in order. They may repeat."""


@dataclass(frozen=True, eq=False)
class Epoch(Positional, Unary):
    key = "epoch"
    saved = ("number",)
    stateless = fixes_order = True
    number: int


@dataclass(frozen=True, eq=False)
class FixedOrder(Positional, Unary):
    """The order of one epoch in every pass. Random steps go on drawing anew."""

    key, fixes_order = "fixed_order", True
    saved = ("epoch",)
    epoch: int


@dataclass(frozen=True, eq=False)
class Cache(Positional, Unary):
    key = "cache"
    holds_rows = fixes_order = True
    path: str | None
    kept: NodeCache
    written: Node
    """The input as the user wrote it, which rewrites leave alone."""
    vouched: str | None = None
    """The user's key, which stands for all their code."""
    released_label: str | None = None
    """That of a file from an earlier release, for which the key vouches too."""


# Grouping


def _reshaped(field: Field, shape: Shape) -> Field:
    return Field(type_string(field.type, shape))


@dataclass(frozen=True, eq=False)
class Batch(Positional, Unary):
    key, batches = "batch", True
    saved = "size", "drop_remainder", "pad"
    size: int
    drop_remainder: bool
    pad: Padding

    def length(self, count: Count, enough: int) -> int:
        return self.batches_of(count(self.input, enough * self.size))

    def batches_of(self, rows: int) -> int:
        return rows // self.size if self.drop_remainder else -(-rows // self.size)

    def schema(self, schema: Schema) -> Schema:
        select_fields(schema, self.pad.named)
        size = self.size if self.drop_remainder else None
        return {name: _reshaped(field, (size, *field.shape)) for name, field in schema.items()}

    def batch_axes(self, axes: Axes) -> Axes:
        return BatchAxis(self.size), *axes


@dataclass(frozen=True, eq=False)
class Bucket(Unary):
    key = "bucket"
    saved = "_column", "boundaries", "sizes", "drop_remainder", "pad"
    batches = known_columns = True
    column: str
    boundaries: tuple[int, ...]
    sizes: tuple[int, ...]
    drop_remainder: bool
    pad: Padding

    def schema(self, schema: Schema) -> Schema:
        select_fields(schema, [*self.pad.named, self.column])
        return {name: _reshaped(field, (None, *field.shape)) for name, field in schema.items()}

    def batch_axes(self, axes: Axes) -> Axes:
        return BatchAxis(max(self.sizes)), *axes


@dataclass(frozen=True, eq=False)
class GroupBy(Calls, Unary):
    """A `Bucket` in which functions give each row's key and each key's size, and make a row of each group."""

    key = "group_by"
    saved = ("drop_remainder",)
    function: Callable[[int, Block], Row]
    keys: Callable[[Block], Array]
    size: Callable[[int, int], int]
    """Given a key and the epoch."""
    drop_remainder: bool = False

    @property
    def code(self) -> object:
        return self.function, self.keys, self.size


@dataclass(frozen=True, eq=False)
class Window(Calls, Unary):
    """A function makes a row of each run of rows, given the run's number."""

    key = "window"
    saved = "size", "shift", "drop_remainder"
    function: Callable[[int, Block], Row]
    size: int | Callable[[int], int]
    shift: int | None = None
    """From the start of one run to that of the next. By default they lie end to end."""
    drop_remainder: bool = False

    @property
    def code(self) -> object:
        return self.function, self.size

    def arguments(self) -> dict[str, object]:
        return super().arguments() | ({"size": None} if callable(self.size) else {})


@dataclass(frozen=True, eq=False)
class Pack(Unary):
    key, batches = "pack", False
    known_columns = divisible = True
    columns: tuple[str, ...]
    width: int
    split: bool
    pad: Padding

    def arguments(self) -> dict[str, object]:
        return {"columns": self.columns, "length": self.width, "split": self.split, "pad": self.pad}

    def schema(self, schema: Schema) -> Schema:
        fields = select_fields(schema, self.columns) | dict.fromkeys((SEGMENT_IDS, POSITIONS), Field("int32"))
        return {name: _reshaped(field, (self.width, *field.shape[1:])) for name, field in fields.items()}

    def batch_axes(self, axes: Axes) -> Axes:
        return ()

    def classes(self, classes: Classes) -> Classes:
        return {column: each for column, each in classes.items() if column in self.columns}


class Unbatch(Unary):
    key, batches = "unbatch", False
    known_columns = row_by_row = divisible = True

    @property
    def countable(self) -> bool:
        return isinstance(self.input, Batch) and not self.input.drop_remainder

    def length(self, count: Count, enough: int) -> int | None:
        return count(self.input.children[0], enough) if self.countable else None

    def schema(self, schema: Schema) -> Schema:
        return {name: _reshaped(field, field.shape[1:]) for name, field in schema.items()}

    def batch_axes(self, axes: Axes) -> Axes:
        return axes[1:]


# Several datasets


class Concat(Positional, Combined):
    key, seeks_if_endless, divisible = "concat", False, True


class Interleave(Positional, Combined):
    key, seeks_if_endless, divisible = "interleave", False, True


@dataclass(frozen=True, eq=False)
class Zip(Positional, Combined):
    key, divisible = "zip", True
    strict: bool = False

    def endless(self, inputs: list[bool]) -> bool:
        return all(inputs)

    def length(self, count: Count, enough: int) -> int:
        return min(count(child, enough) for child in self.inputs)

    def schema(self, *inputs: Schema) -> Schema:
        check_distinct(name for schema in inputs for name in schema)
        return {name: field for schema in inputs for name, field in schema.items()}


@dataclass(frozen=True, eq=False)
class Mix(Positional, Combined):
    key, seekable = "mix", False
    saved = "weights", "seed", "stop_on_empty"
    weights: tuple[float, ...]
    seed: Seed
    number: int = 0
    """Its place among the plan's mixes."""
    earlier: tuple[tuple[Progress, tuple[float, ...]], ...] = ()
    """Weights that a resumed state had, each after the draw at which they ceased to hold."""
    stop_on_empty: bool = False
    """It ends with the first draw that finds its input empty."""

    @property
    def countable(self) -> bool:
        return not self.stop_on_empty

    divisible = countable

    @property
    def order_seed(self) -> Seed:
        return self.seed

    def endless(self, inputs: list[bool]) -> bool:
        return (all if self.stop_on_empty else any)(each for each, weight in zip(inputs, self.weights) if weight)

    def length(self, count: Count, enough: int) -> int | None:
        drawn = (child for child, weight in zip(self.inputs, self.weights) if weight)
        return sum(count(child, enough) for child in drawn) if self.countable else None


@dataclass(frozen=True, eq=False)
class Choose(Combined):
    """Each row of the first input has one column: the number of the other input that gives the next row."""

    key, holds_rows = "choose", False
    saved = ("stop_on_empty",)
    stop_on_empty: bool

    def endless(self, inputs: list[bool]) -> bool:
        return inputs[0] and (all if self.stop_on_empty else any)(inputs[1:])


@dataclass(frozen=True, eq=False)
class Flatten(Calls, Unary):
    """Each row stands for a dataset. `width` of those are open at once, and each in turn gives `run` rows."""

    key = "flatten"
    saved = "width", "run"
    function: Callable[[Block], Node | Block]
    """Given a block of one row, the plan of its dataset, or all its rows where they are at hand."""
    width: int = 1
    run: int = 1


@dataclass(frozen=True, eq=False)
class Deferred(Calls, Unary):
    """A plan that is made when its rows are due, given the epoch. The input is not read: it stands for the data."""

    key, holds_rows = "deferred", False
    function: Callable[[int], Node]


# Stages that carry a value from row to row


@dataclass(frozen=True, eq=False)
class Scan(Calls, Unary):
    """A function from blocks to blocks, given as a `ScanInput`, which saves its position and any small value."""

    key, holds_rows = "scan", False
    saved = ("_name",)
    function: Callable[[Any], Iterable[Block]]
    name: str


class Replay(Unary):
    """Resumes by running its input from the start. It is for a `Scan` whose value cannot be saved."""

    key, holds_rows = "replay", False


# Ranks


@dataclass(frozen=True, eq=False)
class _Share(Positional, Unary):
    key = "shard"
    saved = "rank", "world", "even"
    rank: int
    world: int
    even: Even


@dataclass(frozen=True, eq=False)
class Distribute(_Share):
    """What `shard` and `to_torch` ask for. `prepare` turns it into `Shard`, and what keeps the ranks in step."""

    implicit: bool = False
    """Whether `to_torch` added it."""
    group: Any = None
    """The `Peers` that share the rows, if they are not all the ranks of `torch.distributed`."""
    origin: str = ""
    """Tells this call from others, in the same way on every rank."""

    def length(self, count: Count, enough: int) -> None:
        """It depends on where the rows are dealt."""


@dataclass(frozen=True, eq=False)
class Shard(_Share):
    """Every `world`-th row, by position."""

    batch_size: int = 0
    """Under "steps", the size of the batches that the rows will go into."""
    site: int | None = None
    """Its number among the places where a `Distribute` deals rows. The inputs of a zip share one."""
    start: Progress = (0, 0)
    stop: Progress = NEVER
    """With `start`, the part of the input that it deals, after the number of ranks has changed."""

    def length(self, count: Count, enough: int) -> int:
        return self.share_of(count(self.input, enough * self.world))

    def share_of(self, rows: int) -> int:
        return (rows + {"pad": self.world - 1, "drop": 0}.get(self.even, self.world - 1 - self.rank)) // self.world


@dataclass(frozen=True, eq=False)
class WorkerShard(Positional, Unary):
    """Every `workers`-th run of rows."""

    key, seekable = "worker_shard", False
    saved = "worker", "workers", "run"
    worker: int
    workers: int
    run: int

    def length(self, count: Count, enough: int) -> int:
        return self.share_of(count(self.input, END))

    def share_of(self, rows: int) -> int:
        rounds, rest = divmod(rows, self.run * self.workers)
        return rounds * self.run + min(max(rest - self.worker * self.run, 0), self.run)


@dataclass(frozen=True, eq=False)
class EvenSteps(Positional, Unary):
    """Gives every rank the same number of batches, where each rank can count those of all."""

    key, seekable = "even_steps", False
    world: int
    drop: bool


@dataclass(frozen=True, eq=False)
class Exchange(Positional, Unary):
    """Gives every rank the same number of batches by passing the surplus on, and the positions of all ranks."""

    key, seekable = "exchange", False
    even: Even
    required: bool
    """Whether the steps would be uneven without it."""


@dataclass(frozen=True, eq=False)
class Resumed(Positional, Unary):
    """The rest of its input, from a state."""

    key, seekable = "resumed", False
    state: State

    @property
    def countable(self) -> bool:
        return isinstance(self.input, EvenSteps)

    def length(self, count: Count, enough: int) -> int | None:
        state = self.state or {}
        return count(self.input, END) - int(state.get("rows", 0) + state.get("skip", 0)) if self.countable else None


@dataclass(frozen=True, eq=False)
class Undelivered(Unary):
    """The rows that a `Bucket` had not delivered, given its state."""

    key, known_columns = "undelivered", True
    column: str
    boundaries: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Remainders(Positional, Combined):
    """What earlier ranks had left. Its rows keep their random numbers."""

    key, seekable = "remainders", False
    changes_count = divisible = True
    in_turn: bool

    @property
    def countable(self) -> bool:
        return self.in_turn  # Otherwise each rank has others.
