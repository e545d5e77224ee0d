"""The Dataset: an immutable description of rows, and the methods that make new ones from it."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from feedline import _arguments as arguments
from feedline._api import batching, targets
from feedline._api.batch_steps import mixing_rows
from feedline._api.packing import pack_node
from feedline._api.slips import HintedType, check_takes_a_row
from feedline._columns.block import Row
from feedline._columns.collate import Padding
from feedline._columns.counter_rng import derive_seed
from feedline._columns.per_row_step import per_row
from feedline._columns.schema import Field, UserSchema, column_names, no_such_column, parse_schema, user_schema
from feedline._columns.step import BatchStep, Step
from feedline._expr.expr import Expr, named_exprs
from feedline._expr.steps import NewColumns, Predicate
from feedline._extras import require
from feedline._interop.map_style import Fetcher
from feedline._io.paths import PathLike, absolute, target_path
from feedline._plan import nodes as n
from feedline._plan import properties, splitting
from feedline._plan.depth import naming_depth
from feedline._plan.epochs import Epochs
from feedline._plan.explain import chain_text, explain
from feedline._plan.node_cache import NodeCache
from feedline._plan.passes import prepare
from feedline._plan.schemas import batch_axes, column_names_of, main_classes, shared_batch_axes, static_schema, steps_on
from feedline._plan.seeds import Draws, Seed
from feedline._plan.slices import sliced
from feedline._runtime import introspection
from feedline._runtime.distributed.peers import find_call_site, find_peers
from feedline._runtime.iterator import DatasetIterator
from feedline._runtime.operators.user_code import with_generator
from feedline._runtime.profiling import profile
from feedline._runtime.skipped_rows import SkippedRows, short_run
from feedline.errors import PlanError, SchemaError, printable

if TYPE_CHECKING:
    from feedline._interop.torch import TorchDataset

_EVEN: tuple[n.Even, ...] = ("steps", "pad", "drop", "exact")


class Dataset(metaclass=HintedType):
    """A pipeline that gives rows. A row is a dict from column name to a NumPy array or scalar, `bytes` or `str`.

    Make a dataset with a source such as `read_tfrecord`, and not by calling this class. Each method returns a new
    dataset and reads nothing until you iterate. What a pass gives depends on the pipeline, its seeds, the epoch and the
    data. It never depends on the number of threads or on block sizes.

    Unless its own text says otherwise, a method keeps the order of the rows, holds only a few blocks of them, and
    resumes exactly from an iterator's `state_dict`. A bad argument raises at once. An error about a row is raised when
    that row is due, after the good rows before it.
    """

    def __init__(self, plan: n.Node) -> None:
        if not isinstance(plan, n.Node):
            raise TypeError("make a Dataset with a source, such as fl.read_tfrecord or fl.from_arrays")
        with naming_depth(plan):
            static_schema(plan)
            self._epochs = Epochs(plan)
        self._plan = plan
        self._fetcher = Fetcher()

    # Reading

    def __iter__(self) -> DatasetIterator:
        """Start the next epoch: 0 on the first pass, 1 on the second, and so on.

        Datasets that are built on the same shuffle or random step count their epochs together.

        Returns:
            An iterator over the rows, whose position can be saved and restored.
        """
        return DatasetIterator(self._plan, self._epochs.take(for_good=False), self._epochs)

    def epoch(self, number: int) -> Dataset:
        """Return a dataset that gives the same epoch on every pass, with the same order and the same random draws.

        Args:
            number: The epoch, counted from 0.
        """
        return Dataset(n.Epoch(self._plan, arguments.whole("the epoch", number)))

    def __len__(self) -> int:
        """Return the exact number of rows in a pass. After `batch`, that is the number of batches.

        Raises:
            TypeError: Only running the pipeline could tell, as after `filter`. The message names the stage.
        """
        with naming_depth(self._plan):
            return introspection.length(self._plan)

    def __bool__(self) -> bool:
        return True

    @overload
    def __getitem__(self, index: int) -> Row: ...

    @overload
    def __getitem__(self, index: slice) -> Dataset: ...

    def __getitem__(self, index: int | slice) -> Row | Dataset:
        """Return a row of the first epoch, or for a slice such as `ds[:100]`, a dataset of those rows.

        Only the rows that are wanted are read if the dataset can seek. Otherwise all the rows before them are.

        Args:
            index: A row's number, or a slice, which works like `skip` and `take`. Negative numbers count from the end,
                so they need `len(ds)`. A negative step also needs a dataset that can seek.
        """
        if isinstance(index, slice):
            return Dataset(sliced(self._plan, index, self.__len__))
        if isinstance(index, str):
            raise TypeError(f"a dataset is indexed by rows; to keep a column, use select({index!r:.60})")
        return self._fetcher.row(self._plan, arguments.whole("a row's index", index, None))

    def __getitems__(self, indices: Sequence[int]) -> list[Row]:
        """Read several rows at once, which is how PyTorch's DataLoader asks a map-style dataset for a batch.

        Random steps draw anew in each call. Arrays of text come as lists, since PyTorch cannot collate them otherwise.

        Args:
            indices: The positions of the rows.
        """
        return self._fetcher.rows(self._plan, [arguments.whole("a row's index", index, None) for index in indices])

    # Row by row

    def map(
        self, fn: Callable[[Row], Mapping[str, Any]], *, workers: int | None = None, processes: bool = False
    ) -> Dataset:
        """Replace each row by `fn(row)`, keeping the order.

        Args:
            fn: A function that takes a row and returns the new row as a dict.
            workers: The number of threads or processes that run `fn` ahead of use. By default, `fn` runs on the thread
                that iterates, as rows are wanted. Threads help where `fn` releases the GIL, as NumPy does.
            processes: Run `fn` in worker processes, which helps for pure Python. Without `workers`, there is one for
                each core.
        """
        workers = None if workers is None else arguments.whole("workers", workers, 1)
        return Dataset(n.Map(self._plan, _row_function("map", fn), workers, bool(processes)))

    def random_map(
        self,
        fn: Callable[[Row, np.random.Generator], Mapping[str, Any]],
        *,
        seed: int | None = None,
        workers: int | None = None,
        processes: bool = False,
    ) -> Dataset:
        """Replace each row by `fn(row, rng)`, where `rng` is a NumPy generator for that row alone.

        The generator is seeded from `seed`, the epoch and the row. So its draws differ in each epoch, do not depend on
        ranks or workers, and resume exactly.

        Args:
            fn: A function that takes a row and a generator, and returns the new row as a dict.
            seed: The seed of the draws. Without one, the draws are still the same in every run.
            workers: The number of threads or processes that run `fn` ahead of use, as for `map`.
            processes: Run `fn` in worker processes, as for `map`.
        """
        workers = None if workers is None else arguments.whole("workers", workers, 1)
        function = partial(with_generator, arguments.function("random_map", fn))
        vars(function)["__name__"] = getattr(fn, "__name__", type(fn).__name__)
        return Dataset(n.RandomMap(self._plan, function, workers, bool(processes), **_seeding(self._plan, seed)))

    def with_columns(self, columns: Mapping[str, Expr | float] | None = None, /, **more: Expr | float) -> Dataset:
        """Add or replace columns that are computed by expressions.

        Each expression sees the columns as they were before this call. Expressions run on whole blocks, on all cores.
        After `batch`, they work on each row of a batch.

        Args:
            columns: A dict from column name to an expression or a constant, for names that cannot be keywords.
            **more: The same, as keyword arguments.

        Examples:
            ```python
            ds.with_columns(price=fl.col("cents") / 100)
            ```
        """
        exprs = named_exprs(columns, more)
        axes = shared_batch_axes(self._plan, [each._columns for each in exprs.values()])
        return Dataset(n.WithColumns(self._plan, NewColumns(exprs, axes), (0,)) if exprs else self._plan)

    def filter(self, fn: Expr | Callable[[Row], object]) -> Dataset:
        """Keep the rows for which a condition is true, in order. The result has no `len`.

        Args:
            fn: An expression such as `fl.col("label") > 0`, which runs on whole blocks and on all cores. Or a function
                of a row, which runs on the thread that iterates. A function should keep no state, since resuming does
                not call it on all the earlier rows.
        """
        if not isinstance(fn, Expr):
            return Dataset(n.Filter(self._plan, _row_function("filter", fn)))
        if any(axis.certain for name in fn._columns for axis in batch_axes(self._plan, name)[:1]):
            raise PlanError(
                "an expression works on each row of a batch, so filter() cannot keep or drop whole batches by one",
                "Put filter() before batch(), or give it a function of the batch",
            )
        predicate = Predicate(fn)
        if (schema := static_schema(self._plan)) is not None:
            predicate.check(schema)
        return Dataset(n.FilterBy(self._plan, predicate))

    def flat_map(self, fn: Callable[[Row], Iterable[Mapping[str, Any]]]) -> Dataset:
        """Replace each row by any number of rows, in order. The result cannot seek.

        Args:
            fn: A function that takes a row, and returns or yields the new rows. Resuming among them calls it on that
                row again, so it must give the same rows each time.
        """
        return Dataset(n.FlatMap(self._plan, _row_function("flat_map", fn)))

    def transform(
        self,
        column: str,
        *steps: Step | BatchStep | Callable[[Any], Any],
        seed: int | None = None,
        masks: str | Iterable[str] = (),
        mask_fill: float | Mapping[str, float] = 0,
        boxes: str | Sequence[str] | None = None,
        box_format: str = "xyxy",
        box_labels: str | Iterable[str] = (),
    ) -> Dataset:
        """Apply steps to one column, in turn. Built-in steps run on all cores; any function of one value works too.

        A random step draws from `seed`, the epoch and the row, so it differs in each epoch and resumes exactly.
        After `batch`, a built-in step works on each row of a batch, and a function is given the whole batch.

        With `masks` or `boxes`, those columns are resized, cropped, flipped and padded along with the image, which
        comes out the same as without them. The steps must then be those of `feedline.image`, and come before `batch`.

        Args:
            column: The name of the column that the steps change.
            *steps: Steps such as those of `feedline.image`, or functions from one value to its new value.
            seed: Chooses the random steps' draws. Without it, they are still the same in every run.
            masks: The columns of masks. A mask has the image's size, and is H x W, H x W x C, a stack of N x H x W
                with one mask for each box, or the bytes of a PNG. Its values are copied and never blended.
            mask_fill: The value of a mask where the image is padded with a constant or rotated out of view. A dict
                gives a value for each column of masks.
            boxes: The column of boxes, which has N x 4 numbers in each row, or a list of four columns of N numbers.
                Boxes are clipped to the picture, dropped when nothing of them is left, and come out as float32.
            box_format: What the four numbers are: "xyxy" (left, top, right and bottom), "yxyx", "xywh" (left, top,
                width and height) or "cxcywh" (centre, width and height). These are in pixels; with the prefix
                "normalized_", they are fractions of the image's sides. "coco", "tfds" and "yolo" name the formats of
                those datasets, and "tf_object_detection" the four columns `image/object/bbox/xmin` and so on.
            box_labels: The columns that have an entry for each box, of any type. A box's entries are dropped with it.
                The columns beside the boxes under `objects/` or `image/object/` follow them without being named.
        """
        if not isinstance(column, str) or not steps:
            raise TypeError("transform takes a column's name and then one or more steps")
        for step in steps:
            if isinstance(step, list | tuple):
                raise TypeError("transform takes each step as an argument of its own: write transform(column, *steps)")
            if isinstance(step, type) and issubclass(step, Step | BatchStep):
                raise TypeError(f"transform takes a step, not its class: write {step.__name__}(...)")
        seed = None if seed is None else arguments.whole("seed", seed, None)
        mover = targets.mover(self._plan, column, steps, masks, mask_fill, boxes, box_format, box_labels)
        plan = mover or self._plan
        for number, step in enumerate(steps, 1):
            if isinstance(step, Step):
                step._check_after(steps_on(plan, column))
                applied = per_row(step, batch_axes(plan, column), last=number == len(steps))
                plan = n.Transform(plan, column, applied, **_seeding(plan, seed, step._random))
            elif isinstance(step, BatchStep):
                plan = mixing_rows(plan, column, step, _seeding(plan, seed))
            else:
                plan = n.Map(plan, _on_column(column, arguments.function("transform", step)))
        return Dataset(targets.with_seeds(plan, mover) if mover else plan)

    def select(self, *columns: str | Iterable[str]) -> Dataset:
        """Keep only some columns. A source may then not read the others, nor notice errors in them.

        Args:
            *columns: The names to keep, in the order that you want them, or lists of names.
        """
        return Dataset(n.Select(self._plan, column_names(itertools.chain.from_iterable(map(column_names, columns)))))

    def drop(self, *columns: str | Iterable[str]) -> Dataset:
        """Leave out some columns, and keep all the others. A source that knows its columns does not read them.

        A name that is not a column raises SchemaError. Where only the rows tell the columns, as after `map`, a name
        that none of the first rows has gives a warning.

        Args:
            *columns: The names of the columns, or lists of names.
        """
        names = column_names(itertools.chain.from_iterable(map(column_names, columns)))
        if (known := _require_columns(self._plan, names)) and set(known) <= set(names):
            raise SchemaError("drop would leave no columns", "Keep at least one")
        return Dataset(n.Drop(self._plan, names, checked=known is not None))

    def rename(self, names: Mapping[str, str] | None = None, /, **more: str) -> Dataset:
        """Give columns new names.

        Args:
            names: A dict from old name to new name, such as `{"image/encoded": "image"}`.
            **more: The same as keyword arguments, such as `text="input"`.
        """
        if not isinstance(names, Mapping | None):
            raise TypeError(f"rename takes a dict from old name to new; got {names!r:.60}")
        names = {**(names or {}), **more}
        column_names([*names, *names.values()])
        return Dataset(n.Rename(self._plan, names))

    def skip_errors(self) -> Dataset:
        """Skip each row that an earlier stage fails on. The iterator warns, and lists the errors in its `losses`."""
        return Dataset(n.SkipErrors(self._plan))

    # Order

    def shuffle(self, *, seed: int | None = None, buffer: int | None = None) -> Dataset:
        """Put the rows in a new random order in each epoch.

        The order is uniform over all rows, and costs no memory. Compressed files, Parquet and objects in a store are
        read in spans of rows. For those, the spans are shuffled, and then the rows within each window of 128 MiB. Input
        that cannot seek at all, such as a generator, is shuffled only within the windows. Resuming reads the rows of
        the window or the buffer again.

        Args:
            seed: The same seed gives the same orders. Without one, each run has its own. A shuffle before `shard` needs
                a seed, so that all ranks agree.
            buffer: Use a shuffle buffer of this many rows instead. It is filled in order, and each row is drawn from
                it.
        """
        if buffer is None:
            return Dataset(n.Shuffle(self._plan, Seed(arguments.seed(seed))))
        return Dataset(n.BufferShuffle(self._plan, Seed(arguments.seed(seed)), arguments.whole("buffer", buffer, 1)))

    def shard(self, rank: int, world: int, *, even: n.Even = "steps", group: Any = None) -> Dataset:
        """Keep this rank's share of the rows: every `world`-th row, dealt before any of your functions sees it.

        A shuffle over spans orders its rows for `world` ranks, so that each reads only the spans of its own share.

        Args:
            rank: The number of this process, from 0 to `world - 1`.
            world: The number of processes that share the rows.
            even: What to do when the rows do not divide evenly. With "steps", every row comes once and every rank gets
                the same number of batches, because some ranks cut their last batch in two. "pad" repeats a few rows,
                "drop" leaves a few out, and "exact" accepts that ranks take different numbers of steps.
            group: The `torch.distributed` process group that `rank` and `world` refer to, if it is not the whole job.

        Raises:
            PlanError: An earlier `shuffle` or `mix` has no seed, so the ranks' rows would overlap.
        """
        rank, world = arguments.whole("rank", rank), arguments.whole("world", world, 1)
        if rank >= world:
            raise ValueError(f"rank must be from 0 to world - 1; got rank {rank} of {world}")
        if world > 1 and any(seed.drawn for seed in properties.seeds(self._plan)):
            raise PlanError(
                "a shuffle or mix before shard() has no seed, so each rank would draw its own order and their rows "
                "would overlap",
                "Give every rank the same seed, as in shuffle(seed=0)",
            )
        peers = None if group is None else find_peers(group)
        if peers is not None and (peers.rank, peers.world) != (rank, world):
            raise ValueError(f"this process is rank {peers.rank} of {peers.world} in that group, not {rank} of {world}")
        even = arguments.choice("even", even, _EVEN)
        return Dataset(n.Distribute(self._plan, rank, world, even, group=peers, call_site=find_call_site(peers)))

    def skip(self, count: int) -> Dataset:
        """Leave out the first rows. They are not read if the input can seek.

        Args:
            count: How many rows to leave out. If there are fewer, the result is empty.
        """
        count = arguments.whole("count", count)
        return Dataset(n.Skip(self._plan, count, splitting.boundary(self._plan, count, takes=False)))

    def take(self, count: int) -> Dataset:
        """Keep only the first rows. After a shuffle they differ in each epoch, so use `split` for fixed parts.

        Args:
            count: The most rows to keep.
        """
        count = arguments.whole("count", count)
        return Dataset(n.Take(self._plan, count, splitting.boundary(self._plan, count, takes=True)))

    def repeat(self, count: int | None = None) -> Dataset:
        """Give several consecutive epochs in one pass. Repeating an empty dataset ends at once.

        Args:
            count: The number of epochs. By default they go on without end.
        """
        return Dataset(n.Repeat(self._plan, None if count is None else arguments.whole("count", count)))

    def split(
        self,
        sizes_or_fractions: Sequence[int] | Sequence[float] | None = None,
        seed: int | None = None,
        *,
        by: str | None = None,
        stratify: str | None = None,
    ) -> list[Dataset]:
        """Return parts that hold every row once between them, and the same rows in every epoch and every process.

        The parts of a shuffled dataset are each shuffled anew in every epoch. With `by` or `stratify`, that column is
        read once, when a part is first used, and the rows of each part keep their order.

        Args:
            sizes_or_fractions: The size of each part: numbers of rows that add up to `len(ds)`, or fractions that add
                up to 1. It must be given.
            seed: Chooses the rows of each part at random. Without it, the parts are consecutive runs of rows, unless
                `by` or `stratify` is given: then it is 0.
            by: A column such as a user's id. All the rows with one value go to the same part, whatever their order.
                The parts come as near their sizes as whole groups allow.
            stratify: A column of classes. Each part gets its share of each class, to within one row.
        """
        sizes, column = arguments.keyed_split_sizes(sizes_or_fractions, by, stratify), stratify if by is None else by
        seed = None if seed is None else arguments.whole("seed", seed, None)
        self._refuse_endless("split")
        parts = splitting.parts(self._plan, sizes, seed)
        if isinstance(sizes[0], int):
            introspection.check_split(parts[0])
        if column is not None:
            from feedline._runtime.keyed_split import rows_of_part

            _require_columns(self._plan, [column])
            parts = splitting.keyed_parts(self._plan, sizes, seed, by, stratify, rows_of_part)
        return [Dataset(part) for part in parts]

    # Grouping

    def batch(
        self,
        size: int,
        *,
        drop_remainder: bool = False,
        pad: Any = None,
        ragged: str | Iterable[str] | None = None,
        mask: bool | str | Mapping[str, str] | None = None,
        padding_side: Literal["right", "left"] = "right",
        pad_to_multiple_of: int | None = None,
    ) -> Dataset:
        """Stack each `size` rows into one row of writable arrays, which the caller owns.

        Args:
            size: The number of rows in a batch.
            drop_remainder: Leaves out the last batch if it is short.
            pad: The value that fills arrays up to the batch's longest, or a dict from column to value. Rows that
                differ in length need it. It is 0 if you give only `mask`, `padding_side` or `pad_to_multiple_of`.
            ragged: Columns that are not padded. Each comes as a `Ragged`.
            mask: Adds a bool column of shape (rows, length), which is True for real entries and False for padding. Give
                its name, such as `"attention_mask"`, or True to call it `"mask"`. The padded columns must then have
                the same lengths. A dict from column to name gives each its own mask.
            padding_side: `"right"` puts the padding after each row, and `"left"` puts it before.
            pad_to_multiple_of: Rounds the padded length up to a multiple of this number. With a single `pad` value
                and no schema, that applies to every array, so give `pad` a dict to choose the columns.
        """
        size = arguments.whole("the batch size", size, 1)
        padding = batching.padding_for(self._plan, pad, ragged, mask, padding_side, pad_to_multiple_of)
        return Dataset(n.Batch(self._plan, size, bool(drop_remainder), padding))

    def bucket(
        self,
        column: str,
        boundaries: Sequence[float] | None = None,
        size: int | Sequence[int] | None = None,
        *,
        max_tokens: float | None = None,
        drop_remainder: bool = False,
        pad: Any = 0,
        ragged: str | Iterable[str] | None = None,
        mask: bool | str | Mapping[str, str] | None = None,
        padding_side: Literal["right", "left"] = "right",
        pad_to_multiple_of: int | None = None,
    ) -> Dataset:
        """Make padded batches of rows that have about the same length.

        Each bucket holds up to one batch, and what is left in the buckets comes at the end, as short batches. Resuming
        reads again from the oldest row held.

        Args:
            column: Gives each row's length. It holds arrays, which count by their first axis, or numbers, such as token
                counts or durations.
            boundaries: Rising lengths at which buckets begin. `[10, 20]` makes buckets for lengths under 10, from 10 to
                under 20, and from 20 on. With `max_tokens`, the default is eight buckets for each doubling of length.
            size: The number of rows in a batch, or a list with one for each bucket. Give this or `max_tokens`.
            max_tokens: The limit on a batch's rows times its padded length in `column`. A row that is longer than
                this comes alone.
            drop_remainder: Leaves out the rows that are still in the buckets at the end.
            pad: The value that fills arrays up to the batch's longest, or a dict from column to value.
            ragged: Columns that are not padded. Each comes as a `Ragged`.
            mask: Adds a bool column of shape (rows, length), which is True for real entries and False for padding. Give
                its name, such as `"attention_mask"`, or True to call it `"mask"`. It is then the mask of `column`,
                or of the padded columns if that holds numbers. A dict from column to name gives each its own mask.
            padding_side: `"right"` puts the padding after each row, and `"left"` puts it before.
            pad_to_multiple_of: Rounds the padded length up to a multiple of this number. With a single `pad` value
                and no schema, that applies to every array, so give `pad` a dict to choose the columns.
        """
        padding = batching.padding_for(self._plan, pad, ragged, mask, padding_side, pad_to_multiple_of, column)
        return Dataset(
            batching.bucket_node(self._plan, column, boundaries, size, max_tokens, bool(drop_remainder), padding)
        )

    def pack(
        self,
        columns: str | Sequence[str],
        length: int,
        *,
        method: Literal["sequential", "best_fit"] = "sequential",
        split: bool = False,
        pad: Any = 0,
        eos: float | Mapping[str, float] | None = None,
        cu_seqlens: bool = False,
        buffer: int | None = None,
    ) -> Dataset:
        """Put token sequences side by side into rows of `length` tokens. No token is lost.

        Each row has the packed columns and two more. `segment_ids` numbers the sequences in the row from 1, with 0 for
        padding, and `positions` counts the tokens of each from 0. Other columns are left out.

        Args:
            columns: The column to pack, or several that have one length in each row, such as ids and labels.
            length: The number of tokens in a packed row. A longer sequence is cut into full rows and a rest.
            method: `"sequential"` keeps the order, and starts a new row when the next sequence does not fit.
                `"best_fit"` chooses, among a few thousand sequences, those that fill a row together. It leaves far
                less padding, and changes the order.
            split: Whether the sequential method cuts a sequence at the end of a row, so that every row is full.
            pad: The value that fills the rest of a row, or a dict from column to value. Columns that it does not name
                take 0.
            eos: A token id to add at the end of every sequence. For several columns, give a dict with a value for each.
            cu_seqlens: Whether to add the column `cu_seqlens`, for variable-length attention. It holds `length + 1`
                int32 values: 0, the end of each sequence, and then `length` repeated, so padding is one more sequence.
            buffer: How many sequences `"best_fit"` chooses among at a time. The default is 4,096, or more if that
                would fill under 256 rows, or fewer if they would hold over 33 million tokens.
        """
        options = {"method": method, "split": split, "pad": pad, "eos": eos, "cu_seqlens": cu_seqlens, "buffer": buffer}
        return Dataset(pack_node(self._plan, columns, length, **options))

    def unbatch(self) -> Dataset:
        """Turn batches into rows again, by cutting all columns along their first axis.

        Columns that differ in length along that axis raise `SchemaError`.
        """
        return Dataset(n.Unbatch(self._plan))

    def map_batches(
        self,
        fn: Callable[[Row], Mapping[str, Any]],
        size: int | None = None,
        *,
        workers: int | None = None,
        processes: bool = False,
    ) -> Dataset:
        """Apply a function to many rows at once. The batches that it returns become rows again.

        Args:
            fn: A function that takes a batch and returns the new batch as a dict. A column whose rows differ in shape
                comes as an object array.
            size: The number of rows in each call, 1,024 by default. If the dataset is already batched and no size is
                given, `fn` gets those batches, and the result stays batched.
            workers: The number of threads or processes that run `fn` ahead of use, as for `map`.
            processes: Run `fn` in worker processes, as for `map`.
        """
        if size is None and properties.batched(self._plan):
            return self.map(fn, workers=workers, processes=processes)
        size = 1024 if size is None else arguments.whole("size", size, 1)
        batches = Dataset(n.Batch(self._plan, size, False, Padding(uneven_as_objects=True)))
        return batches.map(fn, workers=workers, processes=processes).unbatch()

    def cache(self, path: PathLike | None = None, *, key: str | int | None = None) -> Dataset:
        """Keep the rows of the first whole pass, in memory or in a file, and read later passes from there.

        Everything before the cache is frozen at epoch 0, so shuffle and augment after it. The result can seek. Resuming
        a first pass that had not ended reads its input from the start.

        Args:
            path: The file to keep the rows in. By default they stay in memory. A later run reuses the file only if the
                data, the stages, your functions and all that they refer to are known to be the same.
            key: A version of your own, which stands for all your code. The file is then made again only when the key,
                the data or the stages change.
        """
        self._refuse_endless("cache")
        file = None if path is None else absolute(target_path(path))
        return Dataset(n.Cache(self._plan, file, NodeCache(), self._plan, arguments.cache_key(key)))

    def prefetch(self, size: int = 2) -> Dataset:
        """Run the earlier stages ahead of use, on a thread of their own.

        Built-in stages run ahead already, so this is for your own functions. It does not change the rows, their order
        or a saved state.

        Args:
            size: About how many rows to keep ready, or how many batches after `batch`. What waits is bounded in bytes
                too.
        """
        return Dataset(n.Prefetch(self._plan, arguments.whole("size", size, 1)))

    def _refuse_endless(self, method: str) -> None:
        if properties.endless(self._plan):
            raise PlanError("this dataset repeats for ever", f"put {method}() before repeat()")

    # Seeing inside

    @property
    def schema(self) -> dict[str, str | Field]:
        """The type of each column. Where the pipeline does not tell, as after `map`, the first rows are read for it."""
        return user_schema(introspection.schema(self._plan))

    @property
    def classes(self) -> tuple[str, ...]:
        """The name of each label, for sources that have them, such as a folder of classes."""
        found = main_classes(self._plan)
        longest = max(found, key=len, default=())
        if not found or any(each != longest[: len(each)] for each in found):
            several = "different classes; if they are of several columns, select one first"
            raise AttributeError("this dataset's sources have " + (several if found else "no class names"))
        return longest

    def head(self, n: int = 5) -> list[Row]:
        """Return the first rows, as a list that shows as a table in a terminal and in a notebook.

        They are the rows with which the next pass will begin, and looking at them does not move the epoch on. An
        iterator that was given to `from_source` would lose them, so that raises PlanError.

        Args:
            n: How many rows to return, or how many batches if the dataset is batched.
        """
        from feedline._preview.head import Head

        with naming_depth(self._plan):
            return Head(introspection.head(self._plan, arguments.whole("n", n), self._epochs.upcoming))

    def explain(self) -> str:
        """Return a text that lists the stages as they will run, after rewrites, and says how each one works."""
        with naming_depth(self._plan):
            return explain(prepare(self._plan))

    def profile(self, seconds: float = 10) -> str:
        """Run the next epoch for a while, to find the slowest stage.

        Args:
            seconds: The longest time to run.

        Returns:
            A report to print, with each stage's time and rows, and the bottleneck.
        """
        with short_run(SkippedRows(), self._epochs.upcoming) as context:
            return profile(prepare(self._plan), context, seconds)

    def __repr__(self) -> str:
        known = static_schema(self._plan) or {}
        columns = ", ".join(f"{printable(name)}: {field}" for name, field in itertools.islice(known.items(), 12))
        more = f", and {len(known) - 12} more" if len(known) > 12 else ""
        return f"<Dataset {chain_text(self._plan)}{f' of {{{columns}{more}}}' if known else ''}>"

    def _repr_html_(self) -> str | None:
        """A notebook shows a few of the images, if there are any."""
        from feedline._preview.notebook import preview

        return preview(self._plan, self._epochs.upcoming, repr(self), getattr(self, "classes", ()))

    # Handing over

    def to_torch(
        self,
        device: Any = None,
        *,
        pin_memory: bool = False,
        even: n.Even = "steps",
        distributed: bool = True,
        group: Any = None,
    ) -> TorchDataset:
        """Return a PyTorch `IterableDataset` of dicts of tensors, made without a copy. Text becomes lists.

        Each row comes once in each epoch, however many DataLoader workers and `torch.distributed` ranks share the
        dataset. The result has `state_dict` and `load_state_dict`.

        Args:
            device: A device such as "cuda". Batches are pinned and moved there ahead of their use.
            pin_memory: Pin batches ahead of their use, for you to move.
            even: What to do when the rows do not divide evenly among the ranks, as for `shard`.
            distributed: Whether to deal the rows among the ranks of `torch.distributed`. With False, every rank gets
                all rows. A dataset that has its own `shard` is never dealt again.
            group: The process group whose ranks share the rows, if it is not the whole job.
        """
        require("torch", "to_torch()")
        from feedline._interop.torch import TorchDataset

        even = arguments.choice("even", even, _EVEN)
        return TorchDataset(self._plan, self._epochs, device, bool(pin_memory), even, bool(distributed), group)

    def to_jax(self) -> Dataset:
        """Convert 64-bit numbers to the 32-bit types that JAX computes in. The rows are still NumPy arrays.

        A value that does not fit, which `jit` would silently change, raises `SchemaError`. Floats are rounded. With
        `jax_enable_x64` set, this changes nothing.
        """
        require("jax", "to_jax()")
        from feedline._interop.jax import for_jax

        return Dataset(for_jax(self._plan))

    def to_tensorflow(
        self,
        inputs: str | Sequence[str] | None = None,
        label: str | Sequence[str] | None = None,
        *,
        schema: UserSchema | None = None,
    ) -> Any:
        """Return a real `tf.data.Dataset`. Each pass over it is the next epoch of this dataset.

        A `Ragged` column becomes a `tf.RaggedTensor`.

        Args:
            inputs: The columns for the model. One name gives a tensor, and a list gives a dict. The default is every
                column that is not in `label`.
            label: The column or columns to predict. With it, the elements are the `(inputs, label)` pairs that Keras's
                `fit` takes.
            schema: Types that correct entries of `Dataset.schema`, such as an axis that varies only in later rows.
        """
        require("tensorflow", "to_tensorflow()")
        from feedline._interop.tensorflow.columns import tensorflow_dataset

        fields, ragged = introspection.schema_and_ragged(self._plan)
        fields, length = fields | parse_schema(schema or {}), None
        with contextlib.suppress(TypeError):
            length = len(self)
        batched = properties.batched(self._plan)
        return tensorflow_dataset(
            self.__iter__, fields, length, batched=batched, ragged=ragged, inputs=inputs, label=label
        )

    def to_arrow(self) -> Any:
        """Return the next epoch as a `pyarrow.RecordBatchReader`, which pandas, Polars and DuckDB can read.

        It runs in bounded memory. Arrays become lists, absent keys become nulls, and batches become rows again. Where
        the pipeline does not tell the types, the first 1,024 rows do.
        """
        from feedline._interop.arrow import record_batch_reader

        splitting.refuse_leaks(self._plan)
        return record_batch_reader(self._plan, self._epochs.take())

    def to_ray(self) -> Any:
        """Return the next epoch as a Ray Data dataset, in order. Call it before `batch`.

        Each Ray task reads some files or a range of rows, so every node must reach the files by the same paths. A
        pipeline that cannot be cut into independent parts, such as a shuffle of gzip files, is refused with the reason.
        """
        require("ray", "to_ray()", '"ray[data]"')
        from feedline._interop.ray import to_ray

        splitting.refuse_leaks(self._plan)
        return to_ray(self._plan, self._epochs.take())

    # Writing

    def write_tfrecord(
        self,
        path: PathLike,
        *,
        shards: int = 1,
        compression: str | None = None,
        overwrite: bool = False,
        payload: str = "auto",
    ) -> list[str]:
        """Write the rows to TFRecord files, in order.

        The files get their names only once all are complete, so a failure leaves the old data or nothing.

        Args:
            path: The file or URL to write. Several shards are named `path-00000-of-00008` and so on.
            shards: The number of files.
            compression: "gzip", "zlib", "zstd" or None. zstd is the quickest codec, but TensorFlow cannot read it.
            overwrite: Replace existing data of that name. Without it, existing data raises `ExistsError`.
            payload: "example", "sequence_example", or "raw" to store a single bytes column as it is. With "auto", a row
                that has a list of arrays becomes a SequenceExample, and any other an Example.

        Returns:
            The paths of the files.
        """
        from feedline._formats.tfrecord.writer import TFRecordSink
        from feedline._runtime.writing import write

        sink = partial(TFRecordSink, path, shards=shards, compression=compression, overwrite=overwrite, payload=payload)
        return write(self._plan, self._epochs.for_writing, sink)

    def write_mindrecord(
        self,
        path: PathLike,
        *,
        shards: int = 1,
        index: str | Iterable[str] | None = None,
        overwrite: bool = False,
        schema: Mapping[str, str | Field] | None = None,
        header_size: int | None = None,
        page_size: int | None = None,
        append: bool = False,
    ) -> list[str]:
        """Write the rows to MindRecord files, in order, each with its `.db` index beside it.

        A failure leaves the old data or nothing.

        Args:
            path: The file to write. Several shards are named `path0`, `path1` and so on.
            shards: The number of files, from 1 to 1,000.
            index: The scalar columns to copy into the index. By default it has all that it can hold.
            overwrite: Replace the dataset of that name, however many shards it has.
            schema: The type of each column. By default the pipeline decides, or else its first rows.
            header_size: The bytes kept for each file's header, from 16 KiB to 128 MiB. The default is 16 MiB.
            page_size: The bytes of a page, from 32 KiB to 256 MiB. The default is 32 MiB. A row must fit in a page.
            append: Add the rows to the end of the dataset, or start one if there is none.

        Returns:
            The paths of the data files.

        Raises:
            SchemaError: A row does not fit the schema.
        """
        from feedline._formats.mindrecord.writer import MindRecordSink
        from feedline._runtime.writing import write

        sink = partial(MindRecordSink, path, shards=shards, index=index, overwrite=overwrite, schema=schema)
        sink = partial(sink, header_size=header_size, page_size=page_size, append=append)
        return write(self._plan, self._epochs.for_writing, partial(sink, known=static_schema(self._plan)))

    def write_jsonl(
        self, path: PathLike, *, shards: int = 1, compression: str | None = None, overwrite: bool = False
    ) -> list[str]:
        """Write the rows in order as JSON Lines, with one object on each line.

        The files get their names only once all are complete, so a failure leaves the old data or nothing. An array
        becomes nested lists. Bytes become a string if they are valid UTF-8, and `{"base64": "..."}` if not.

        Args:
            path: The file or URL to write. A name that ends in `.gz` or `.zst` is compressed accordingly.
            shards: How many files to divide the rows among. The shards of `rows.jsonl.zst` are named
                `rows-00000-of-00008.jsonl.zst` and so on.
            compression: `"gzip"`, `"zstd"` or `"none"`. By default the end of `path` decides.
            overwrite: Whether to replace the files of an earlier write to `path`. If not, they are an error.

        Returns:
            The paths of the files, in the order of their rows.
        """
        from feedline._formats.lines.writer import JsonlSink
        from feedline._runtime.writing import write

        sink = partial(JsonlSink, path, shards=shards, compression=compression, overwrite=overwrite)
        return write(self._plan, self._epochs.for_writing, sink)

    def write_parquet(
        self, path: PathLike, *, shards: int = 1, compression: str | None = "zstd", overwrite: bool = False
    ) -> list[str]:
        """Write the rows to Parquet files, in order. `read_parquet` gives back the same values, types and shapes.

        The files get their names only once all are complete.

        Args:
            path: The file or URL to write. Several shards are named `name-00000-of-00008.parquet` and so on.
            shards: The number of files.
            compression: The name of a Parquet codec, such as "zstd", "snappy" or "gzip", or None.
            overwrite: Replace existing data of that name. Without it, existing data raises `ExistsError`.

        Returns:
            The paths of the files.

        Raises:
            SchemaError: A row does not fit the types of the first rows.
        """
        from feedline._formats.parquet.sink import ParquetSink
        from feedline._runtime.writing import write

        schema = static_schema(self._plan, stored=True)
        sink = partial(ParquetSink, path, shards=shards, compression=compression, overwrite=overwrite, schema=schema)
        return write(self._plan, self._epochs.for_writing, sink)


def _require_columns(plan: n.Node, names: Iterable[str]) -> tuple[str, ...] | None:
    """Gives all the columns, if they are known."""
    known = column_names_of(plan)
    for name in names:
        if known is not None and name not in known:
            raise SchemaError(no_such_column(name, known))
    return known


def _seeding(plan: n.Node, seed: int | None, random: bool = True) -> dict[str, Any]:
    """Each random step of a pipeline has draws of its own, even with the same seed."""
    value = 0 if seed is None else arguments.whole("seed", seed, None)
    seeds = (derive_seed("step", value, properties.random_steps(plan)),)
    return {"seeds": seeds, "seed": value or None, "draws": Draws(seeded=seed is not None) if random else None}


def _row_function(caller: str, fn: Any) -> Callable[..., Any]:
    if isinstance(fn, Step | BatchStep):
        step = text if len(text := repr(fn)) <= 60 else f"{type(fn).__name__}(...)"
        raise TypeError(f"{caller} takes a function of a row; apply a step with transform(column, {step})")
    if isinstance(fn, Expr):
        raise TypeError(f"{caller} takes a function of a row; use an expression as in with_columns(name={fn!r:.60})")
    return check_takes_a_row(caller, arguments.function(caller, fn))


def _on_column(column: str, function: Callable[[Any], Any]) -> Callable[[Row], Row]:
    """A function of one value, as a function of a row."""
    on_row = partial(_apply_to_column, column, function)
    vars(on_row)["__name__"] = f"{column!r}: {getattr(function, '__name__', type(function).__name__)}"
    vars(on_row)["column"] = column
    return on_row


def _apply_to_column(column: str, function: Callable[[Any], Any], row: Row) -> Row:
    if column not in row:
        raise SchemaError(no_such_column(column, row))
    return {**row, column: function(row[column])}
