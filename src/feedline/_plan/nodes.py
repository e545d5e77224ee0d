"""The nodes of a plan. Most hold the checked arguments of the public call with the same name.

A node states what is true of its own stage, and `properties` and `schemas` add that up over a plan. Each default of
`Node` is the cautious answer. A base such as `Positional` claims more, so read it before you use it.
"""

# A node whose answer depends on its fields overrides the attribute with a property.
# mypy: disable-error-code="override"

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, TypeAlias

from feedline._columns.block import Block, Row, State
from feedline._columns.collate import Padding
from feedline._columns.column import Array
from feedline._columns.per_row_step import BatchAxis
from feedline._columns.schema import Field, Schema, Shape, select_fields, type_string
from feedline._columns.step import BatchStep, BlockStep, Step, TargetStep
from feedline._expr.steps import NewColumns, Predicate
from feedline._plan.column_names import check_distinct, renamed
from feedline._plan.node_cache import NodeCache
from feedline._plan.seeds import Cuts, Draws, Seed
from feedline._protocols.source import Source
from feedline.errors import PlanError, SchemaError

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:  # `typing` has it from Python 3.11.
    dataclass_transform = lambda **options: lambda cls: cls  # noqa: E731

Even: TypeAlias = Literal["steps", "pad", "drop", "exact"]
Strategy: TypeAlias = Literal["permutation", "spans", "requests", "window"]
"""How a full shuffle runs. "requests" is "spans", with each span large enough for a request to a store."""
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
SEGMENT_IDS, POSITIONS, CU_SEQLENS = "segment_ids", "positions", "cu_seqlens"


@dataclass_transform(frozen_default=True, eq_default=False)
class Node:
    """Each subclass is a frozen dataclass, which compares by identity."""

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
    """The values in its first input, or in any of a mix, decide which rows there are, or their order."""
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
    on_demand: ClassVar[bool | None] = None
    """It calls user code, which must not run ahead of use. False: the user lets it. None: as its inputs."""
    costly: ClassVar = False
    """It works on each row, so rows are better chosen before it."""
    random: ClassVar = False
    """It draws random numbers for each row."""
    reorders: ClassVar = False
    """It gives another order in each epoch."""
    fixes_order: ClassVar = False
    """It takes its input in the same order in every epoch."""
    batches: ClassVar[bool | None] = None
    """Whether its rows are batches. None: if those of its inputs are."""

    def __init_subclass__(cls) -> None:
        cls.__doc__ = cls.__doc__ or cls.__name__  # Making one from the signature would slow the import.
        dataclasses.dataclass(cls, frozen=True, eq=False, repr=False)

    def arguments(self) -> dict[str, object]:
        """The values of `saved`. A user's function is not among them."""
        return {name: getattr(self, name.removeprefix("_")) for name in self.saved}

    @property
    def code(self) -> object:
        """The functions that it calls, which a cache file's label must cover."""
        return None

    def endless(self, inputs: list[bool]) -> bool:
        """Whether it repeats for ever, given which of its inputs do."""
        return any(inputs)

    def length(self, count: Count, enough: int) -> int:
        """Its number of rows if it is `countable`, exact if under `enough`."""
        rows = 0
        for child in self.children:  # A generator would take one more frame for each nested concat.
            rows += count(child, enough)
        return rows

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


class Unary(Node):
    input: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.input,)

    def with_children(self, children: Sequence[Node]) -> Node:
        return dataclasses.replace(self, input=children[0])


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


class KeepsRows(Positional, Unary):
    """Gives one row for each row, and its state is that of its input."""

    stateless = True


class OneToOne(KeepsRows):
    """It also treats each row alike wherever it is, so rows may be reordered or left out on either side of it."""

    row_by_row = True


class DecidesRows(Unary):
    """What user code does with a row decides what becomes of it, so ranks and runs may disagree."""

    row_by_row = True


class Calls(Unary):
    """It calls a function that a user or a drop-in layer has given."""

    function: Callable[..., Any]
    on_demand: ClassVar[bool | None] = True

    @property
    def code(self) -> object:
        functions = tuple(filter(callable, vars(self).values()))
        return functions if len(functions) > 1 else self.function


class Reorders(Node):
    """A seed and the epoch decide its order."""

    seed: Seed

    @property
    def reorders(self) -> bool:
        return not self.seed.every_epoch


class Read(Positional):
    key, batches = "read", False
    source: Source
    sound: bool = True
    """Whether a skipped record has no position even if only decoding shows its damage. In 0.1.0 it had one."""

    @property
    def seekable(self) -> bool:
        return self.source.seekable

    @property
    def countable(self) -> bool:
        return self.source.seekable or not self.source.runs_user_code

    @property
    def on_demand(self) -> bool:
        return self.source.runs_user_code

    def classes(self, classes: Classes) -> Classes:
        return self.source.classes_by_column()


# Row by row


class RandomStep(OneToOne):
    """A stage of the native API that may draw for each row."""

    _: dataclasses.KW_ONLY
    seeds: tuple[int, ...]
    """One for each step that was fused into it."""
    seed: int | None = None
    """As the user gave it."""
    draws: Draws | None = None
    by_content: bool = False


class _Rewrites(OneToOne):
    """A function makes all its columns."""

    known_columns, costly = False, True

    def batch_axes(self, axes: Axes) -> Axes:
        return tuple(axis._replace(certain=False) for axis in axes)


class Map(Calls, _Rewrites):
    key = "map"
    workers: int | None = None
    processes: bool = False
    round_robin: Any = dataclasses.field(default=None, kw_only=True)
    """Its `open(node, scope)` gives a `RoundRobin`: workers that are used in place of a borrowed pool."""

    @property
    def on_demand(self) -> bool:
        return self.workers is None

    def classes(self, classes: Classes) -> Classes:
        # A function of that one column is taken to number the classes anew.
        return {column: each for column, each in classes.items() if column != getattr(self.function, "column", "")}


class RandomMap(Map, RandomStep):
    """Its function also takes a generator."""

    key, random = "random_map", True
    saved = ("seed",)


class Transform(RandomStep):
    key, costly = "transform", True
    saved = "_column", "_step", "seed"
    column: str
    step: Step

    @property
    def random(self) -> bool:
        return self.step._random

    def schema(self, schema: Schema) -> Schema | None:
        given = select_fields(schema, [self.column])[self.column]
        field = self.step._fixed or self.step._field(given)
        return None if field is None else {**schema, self.column: field}


class Compute(_Rewrites):
    """A transform of whole rows."""

    key = "compute"
    saved: ClassVar[tuple[str, ...]] = ("_step",)
    step: BlockStep
    seeds: tuple[int, ...]

    @property
    def random(self) -> bool:
        return self.step.random

    @property
    def code(self) -> object:
        return self.step


class MoveTargets(RandomStep, Compute):
    """Moves masks and boxes. It has the seeds of the `Transform` nodes that follow it, and so repeats their draws."""

    key, known_columns = "move_targets", True
    code = None  # Its arguments, and the steps that follow, say all.
    random = False  # Counting it would change the seeds of later steps.
    step: TargetStep

    def schema(self, schema: Schema) -> Schema | None:
        return self.step.schema(schema)

    def batch_axes(self, axes: Axes) -> Axes:
        return axes


class WithColumns(Compute):
    key, known_columns = "with_columns", True
    code = None  # Its arguments say all.
    step: NewColumns

    def schema(self, schema: Schema) -> Schema | None:
        return self.step.schema(schema)

    def batch_axes(self, axes: Axes) -> Axes:
        return axes

    def input_column(self, column: str) -> str:
        exprs = self.step.exprs
        return next(iter(exprs[column]._columns if column in exprs else ()), column)

    def classes(self, classes: Classes) -> Classes:
        return {column: each for column, each in classes.items() if column not in self.step.exprs}


class MixRows(RandomStep, Compute):
    """It mixes the rows within each batch, as MixUp does."""

    key, known_columns = "mix_rows", True
    saved = "_step", "seed"
    code = None  # Its arguments say all.
    step: BatchStep

    def schema(self, schema: Schema) -> Schema | None:
        name, classes = self.step.labels, self.step.num_classes
        if not (shape := select_fields(schema, [name])[name].shape) or not (classes or shape[1:]):
            return None
        return {**schema, name: Field(type_string("float32", (shape[0], classes or shape[1])))}

    def batch_axes(self, axes: Axes) -> Axes:
        return axes


class Select(OneToOne):
    key = "select"
    saved = ("columns",)
    columns: tuple[str, ...]

    def schema(self, schema: Schema) -> Schema:
        return select_fields(schema, self.columns)

    def classes(self, classes: Classes) -> Classes:
        return {column: each for column, each in classes.items() if column in self.columns}


class Drop(OneToOne):
    key = "drop"
    saved = ("columns",)
    columns: tuple[str, ...]
    checked: bool = False
    """Whether its input is known to have the columns."""

    def schema(self, schema: Schema) -> Schema:
        return {name: field for name, field in schema.items() if name not in self.columns}

    def classes(self, classes: Classes) -> Classes:
        return {column: each for column, each in classes.items() if column not in self.columns}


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


class Prefetch(OneToOne):
    key, on_demand = "prefetch", False
    saved = ("size",)
    size: int


class Lookahead(OneToOne):
    """Lets user code make `size` rows at a time, on the reading thread."""

    key = "lookahead"
    size: int


class Filter(Calls, DecidesRows):
    key, stateless, holds_rows = "filter", True, False
    on_blocks: bool = False
    """The function takes a block, and gives it back (less any column that only served to decide) with a mask."""

    @property
    def known_columns(self) -> bool:
        return not self.on_blocks


class FilterBy(Filter):
    """Its function is an expression, and so no user code."""

    saved = ("_function",)
    on_demand = code = None
    function: Predicate


class FlatMap(Calls, DecidesRows):
    key, batches = "flat_map", False


class SkipErrors(DecidesRows):
    key = "skip_errors"
    stateless = known_columns = True
    reads_values = holds_rows = False


# Order and position


class Shuffles(Reorders, Positional, Unary):
    key = "shuffle"
    holds_rows = divisible = True


class Shuffle(Shuffles):
    saved = ("seed",)
    seeks_if_endless = False
    strategy: Strategy | None = None
    """`prepare` chooses it, unless a saved state has."""
    over_combined: bool = False
    """Whether `split` added it, for shuffles that are in the inputs of a combination."""
    by_spans: bool = True
    """Whether its strategy may be one of spans."""
    by_rank: bool = True
    """Whether an order over spans may depend on the number of ranks, so that each reads only its share."""
    side_by_side: int = 1
    """How many streams are read at once, this one included. Their shuffles over spans divide the window."""

    @property
    def over_spans(self) -> bool:
        return self.strategy in ("spans", "requests")

    @property
    def seekable(self) -> bool:
        return self.strategy != "window"


class BufferOrder(Protocol):
    """The random choices of one epoch of a shuffle buffer."""

    def slots(self, start: int, stop: int) -> Array:
        """The slot that each of these rows takes, once the buffer is full. Calls come in the order of the rows."""

    def rest(self, rows: int, held: int) -> Array:
        """The order in which the slots are emptied, when the input has ended after so many rows."""

    def saved(self) -> State: ...


class BufferShuffle(Shuffles):
    seekable = False
    saved = "seed", "buffer"
    buffer: int
    order: Callable[[int, State], BufferOrder] | None = None
    """In place of feedline's own. It is given the seed for the epoch, and on resuming what its result had `saved`."""


class Skip(Positional, Unary):
    key = "skip"
    saved = ("count",)
    count: int
    boundary: Boundary | None = None

    def length(self, count: Count, enough: int) -> int:
        return max(count(self.input, enough + self.count) - self.count, 0)


class Numbered(Skip):
    """Leaves out no row, but notes in the ids the epoch and each row's position, for steps with a `PositionSeed`."""

    key = "numbered"
    count: int = 0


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


class Stride(Positional, Unary):
    """Every `step`-th row from the first, or with a negative step from the last, for which the input must seek."""

    key = "stride"
    saved = ("step",)
    step: int
    cuts: Cuts | None = None

    def length(self, count: Count, enough: int) -> int:
        return -(-count(self.input, min(enough * abs(self.step), END)) // abs(self.step))


class Repeat(Positional, Unary):
    key, divisible = "repeat", True
    saved = ("count",)
    count: int | None
    salts: bool = True
    """False if its input tells the repetitions apart itself."""

    def endless(self, inputs: list[bool]) -> bool:
        return self.count is None or (self.count > 0 and inputs[0])

    def length(self, count: Count, enough: int) -> int:
        times = max(enough, END) if self.count is None else self.count
        return times and times * count(self.input, enough)


class Split(Positional, Unary):
    key, fixes_order = "split", True
    saved: ClassVar[tuple[str, ...]] = "sizes", "part", "seed"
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


class KeyedSplit(Split):
    """A column decides the parts, in which the rows keep their order. `bounds` gives the sizes that are aimed at."""

    saved = *Split.saved, "by", "stratify"
    by: str | None
    stratify: str | None
    find_rows: Callable[[KeyedSplit], Array]
    """Reads the column, which a plan cannot do itself, and gives the part's positions in the input."""

    @property
    def column(self) -> str:
        return self.by or self.stratify or ""

    def length(self, count: Count, enough: int) -> int:
        count(self.input, 1)  # It raises if only running the input could tell.
        return len(self.find_rows(self))


class Pick(Calls, Positional):
    """Rows of a seekable input, chosen by position: what a sampler does."""

    key, reorders, on_demand = "pick", True, None
    function: Callable[[int, int], Array]
    """Given the input's length and the epoch, the positions in order. They may repeat."""


class Epoch(KeepsRows):
    key, fixes_order = "epoch", True
    saved = ("number",)
    number: int


class FixedOrder(Positional, Unary):
    """The order of one epoch in every pass. Random steps go on drawing anew."""

    key, fixes_order = "fixed_order", True
    saved = ("epoch",)
    epoch: int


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


_MOST_ROWS = 1 << 31
"""More than any budget of tokens puts in a batch."""


def _reshaped(field: Field, shape: Shape) -> Field:
    return Field(type_string(field.type, shape))


def _batched(schema: Schema, size: int | None, pad: Padding) -> Schema:
    select_fields(schema, pad.columns)
    for name in pad.ragged:
        if not schema[name].shape:
            raise SchemaError(
                f"column {name!r} cannot be ragged: it is one {schema[name]} in each row, not an array",
                "Leave it out of ragged=",
            )
    padded = [name for name, field in schema.items() if field.shape and pad.pads(name)]
    for name, source in pad.masks:
        if name in schema:
            raise SchemaError(f"the mask would replace the column {name!r}", "Give mask= another name")
        if not padded or source not in (None, *padded):
            found = f"{source!r} is one {schema[source]} in each row" if source else "there is none"
            raise SchemaError(f"mask needs a padded column of arrays, but {found}")
    varying = {*pad.ragged, *(padded if pad.multiple > 1 else ())}
    return {
        name: _reshaped(field, (size, None, *field.shape[1:]) if name in varying else (size, *field.shape))
        for name, field in schema.items()
    } | {name: _reshaped(Field("bool"), (size, None)) for name, _ in pad.masks}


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
        return _batched(schema, self.size if self.drop_remainder else None, self.pad)

    def batch_axes(self, axes: Axes) -> Axes:
        return BatchAxis(self.size), *axes


class Bucket(Unary):
    key = "bucket"
    saved = "_column", "boundaries", "sizes", "drop_remainder", "pad"
    batches = known_columns = True
    column: str
    boundaries: tuple[float, ...] | None
    """None stands for the defaults."""
    sizes: tuple[int, ...]
    """Empty with `max_tokens`."""
    drop_remainder: bool
    pad: Padding
    max_tokens: float | None = None

    @property
    def multiple(self) -> int:
        """What the lengths in its column are rounded up to."""
        return 1 if self.column in self.pad.ragged else self.pad.multiple

    def arguments(self) -> dict[str, object]:
        found = super().arguments() | {"max_tokens": self.max_tokens}
        del found["sizes" if self.max_tokens else "max_tokens"]
        return found

    def schema(self, schema: Schema) -> Schema:
        select_fields(schema, [self.column])
        return _batched(schema, None, self.pad)

    def batch_axes(self, axes: Axes) -> Axes:
        return BatchAxis(max(self.sizes, default=_MOST_ROWS)), *axes


class GroupBy(Calls):
    """A `Bucket` in which functions give each row's key and each key's size, and make a row of each group."""

    key = "group_by"
    saved = ("drop_remainder",)
    function: Callable[[int, Block], Row]
    keys: Callable[[Block], Array]
    size: Callable[[int, int], int]
    """Given a key and the epoch."""
    drop_remainder: bool = False


class Window(Calls):
    """A function makes a row of each run of rows, given the run's number."""

    key = "window"
    saved = "size", "shift", "drop_remainder"
    function: Callable[[int, Block], Row]
    size: int | Callable[[int], int]
    shift: int | None = None
    """From the start of one run to that of the next. By default they lie end to end."""
    drop_remainder: bool = False

    def arguments(self) -> dict[str, object]:
        return super().arguments() | ({"size": None} if callable(self.size) else {})


class Pack(Unary):
    key, batches = "pack", False
    known_columns = divisible = True
    columns: tuple[str, ...]
    width: int
    split: bool
    pad: Padding
    _: dataclasses.KW_ONLY
    best_fit: bool = False
    eos: tuple[float, ...] = ()
    """What ends a sequence in each of the columns, or nothing."""
    cu_seqlens: bool = False
    buffer: int | None = None

    def arguments(self) -> dict[str, object]:
        first = {"columns": self.columns, "length": self.width, "split": self.split, "pad": self.pad}
        method = "best_fit" if self.best_fit else None
        return first | {"method": method, "eos": self.eos or None, "cu_seqlens": self.cu_seqlens, "buffer": self.buffer}

    def schema(self, schema: Schema) -> Schema:
        fields = select_fields(schema, self.columns) | dict.fromkeys((SEGMENT_IDS, POSITIONS), Field("int32"))
        fields = {name: _reshaped(field, (self.width, *field.shape[1:])) for name, field in fields.items()}
        return fields | {CU_SEQLENS: _reshaped(Field("int32"), (self.width + 1,))} if self.cu_seqlens else fields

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

    def length(self, count: Count, enough: int) -> int:
        return count(self.input.children[0], enough)

    def schema(self, schema: Schema) -> Schema:
        return {name: _reshaped(field, field.shape[1:]) for name, field in schema.items()}

    def batch_axes(self, axes: Axes) -> Axes:
        return axes[1:]


# Several datasets


class Joins(Positional, Combined):
    """Gives the rows of its inputs as they are."""

    _: dataclasses.KW_ONLY
    by_position: bool = False
    """Whether it runs as a table, for a shard, even if it is endless or a mix."""

    @property
    def seeks_if_endless(self) -> bool:
        return self.by_position


class Concat(Joins):
    key, divisible = "concat", True
    nesting: int = 1
    """How many calls of `concat` lie within each other here."""


class Interleave(Joins):
    key, divisible = "interleave", True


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


class Mix(Reorders, Joins):
    key = "mix"
    saved = "weights", "seed", "stop_on_empty"
    weights: tuple[float, ...]
    number: int = 0
    """Its place among the plan's mixes."""
    earlier: tuple[tuple[Progress, tuple[float, ...]], ...] = ()
    """Weights that a resumed state had, each after the draw at which they ceased to hold."""
    stop_on_empty: bool = False
    """It ends with the first draw that finds its input empty."""
    by: str | None = None
    """The column whose tokens the weights share out, if they are not for rows."""

    def arguments(self) -> dict[str, object]:
        return super().arguments() | ({} if self.by is None else {"by": self.by})

    @property
    def seekable(self) -> bool:
        """The shard then knows of any earlier weights."""
        return self.by_position and not self.stop_on_empty and self.by is None

    @property
    def reads_values(self) -> bool:
        return self.by is not None

    def schema(self, *inputs: Schema) -> Schema | None:
        for schema in inputs if self.by is not None else ():
            select_fields(schema, [str(self.by)])
        return super().schema(*inputs)

    @property
    def countable(self) -> bool:
        return not self.stop_on_empty

    divisible = countable

    def endless(self, inputs: list[bool]) -> bool:
        return (all if self.stop_on_empty else any)(each for each, weight in zip(inputs, self.weights) if weight)

    def length(self, count: Count, enough: int) -> int:
        return sum(count(child, enough) for child, weight in zip(self.inputs, self.weights) if weight)


class Choose(Combined):
    """Each row of the first input has one column: the number of the other input that gives the next row."""

    key, holds_rows = "choose", False
    saved = ("stop_on_empty",)
    stop_on_empty: bool

    def endless(self, inputs: list[bool]) -> bool:
        return inputs[0] and (all if self.stop_on_empty else any)(inputs[1:])


class Flatten(Calls):
    """Each row stands for a dataset. `width` of those are open at once, and each in turn gives `run` rows."""

    key = "flatten"
    saved = "width", "run"
    function: Callable[[Block], Node | Block]
    """Given a block of one row, the plan of its dataset, or all its rows where they are at hand."""
    width: int = 1
    run: int = 1


class Deferred(Calls):
    """A plan that is made when its rows are due, given the epoch. The input is not read: it stands for the data."""

    key, holds_rows = "deferred", False
    function: Callable[[int], Node]


# Stages that carry a value from row to row


class Scan(Calls):
    """A function from blocks to blocks, given as a `ScanInput`, which saves its position and any small value."""

    key, holds_rows = "scan", False
    saved = ("_name",)
    function: Callable[[Any], Iterable[Block]]
    name: str
    seed: Seed | None = None


class Replay(Unary):
    """Resumes by running its input from the start. It is for a `Scan` whose value cannot be saved."""

    key, holds_rows = "replay", False


# Ranks


class Share(Positional, Unary):
    key = "shard"
    saved = "rank", "world", "even"
    rank: int
    world: int
    even: Even
    _: dataclasses.KW_ONLY
    number: int | None = None
    """Its place among the shards whose ranks a saved state may differ in."""
    earlier: Sequence[Mapping[str, Any]] = ()
    """Each earlier `world` in this epoch, with the `weights` of the mixes, and `until` where each shard had them."""


class Distribute(Share):
    """What `shard` and `to_torch` ask for. `prepare` turns it into `Shard`, and what keeps the ranks in step."""

    countable = False  # Its length depends on where the rows are dealt.
    implicit: bool = False
    """Whether `to_torch` added it."""
    group: Any = None
    """The `Peers` that share the rows, if they are not all the ranks of `torch.distributed`."""
    call_site: str = ""
    """Tells this call from others, in the same way on every rank."""


class Shard(Share):
    """Every `world`-th row, by position."""

    batch_size: int = 0
    """Under "steps", the size of the batches that the rows will go into."""
    site: int | None = None
    """Its number among the places where a `Distribute` deals rows. The inputs of a zip share one."""
    start: Progress = (0, 0)
    stop: Progress = NEVER
    """With `start`, the part of the input that it deals, after the number of ranks has changed."""

    @property
    def name(self) -> str:
        """What a state calls its progress."""
        return f"shard {self.number}" if self.site is None else str(self.site)

    def length(self, count: Count, enough: int) -> int:
        return self.share_of(count(self.input, enough * self.world))

    def share_of(self, rows: int) -> int:
        return (rows + {"pad": self.world - 1, "drop": 0}.get(self.even, self.world - 1 - self.rank)) // self.world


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


class EvenSteps(Positional, Unary):
    """Gives every rank the same number of batches, where each rank can count those of all."""

    key, seekable = "even_steps", False
    world: int
    drop: bool


class Exchange(Positional, Unary):
    """Gives every rank the same number of batches by passing the surplus on, and the positions of all ranks."""

    key, seekable = "exchange", False
    even: Even
    required: bool
    """Whether the steps would be uneven without it."""


class Resumed(Positional, Unary):
    """The rest of its input, from a state."""

    key, seekable = "resumed", False
    state: State

    @property
    def countable(self) -> bool:
        return isinstance(self.input, EvenSteps)

    def length(self, count: Count, enough: int) -> int:
        state = self.state or {}
        return count(self.input, END) - int(state.get("rows", 0) + state.get("skip", 0))


class Undelivered(Unary):
    """The rows that a `Bucket` had not delivered, given its state."""

    key, known_columns = "undelivered", True
    column: str
    boundaries: tuple[float, ...] | None
    multiple: int


class Remainders(Positional, Combined):
    """What earlier ranks had left. Its rows keep their random numbers."""

    key, seekable = "remainders", False
    changes_count = divisible = True
    in_turn: bool

    @property
    def countable(self) -> bool:
        return self.in_turn  # Otherwise each rank has others.
