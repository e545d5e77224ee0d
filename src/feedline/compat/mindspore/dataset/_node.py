"""What every dataset can do before any operation: become a native one, be iterated, and answer questions."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

import feedline as fl
from feedline._internal import EpochCounter, Epochs, Row, derive_seed, flag, no_such_column, properties, whole
from feedline._internal import nodes as n
from feedline.compat._bridge import take_rows
from feedline.compat._splitting import Cut, Exported, Lineage
from feedline.compat.mindspore import _seeds
from feedline.compat.mindspore._failures import PipelineError, running
from feedline.compat.mindspore.dataset import config
from feedline.compat.mindspore.dataset._draws import for_new_pass
from feedline.compat.mindspore.dataset._iterators import DictIterator, TupleIterator
from feedline.compat.mindspore.dataset._session import Session, skipping
from feedline.compat.mindspore.dataset._values import names_of, to_numpy

Names = str | Sequence[str]
_ESTIMATED_ROWS = 1000
_changes = itertools.count(1)


class DatasetNode:
    """The native pipeline is made when it is first wanted, and again if a seed or a sampler has changed since."""

    _latest_change = 0
    _own_epochs = False
    """Its passes do not count as passes of what it is made from."""
    _shuffles = False
    _batch_size: int | None = None
    _repeat_count: int | None = None
    _init_step: int | None = None

    def __init__(self, children: Sequence[DatasetNode] = (), columns: Sequence[str] | None = None) -> None:
        self.children = list(children)
        self._columns = None if columns is None else list(columns)
        self._drawn_seed = _seeds.drawn()
        self._depth: int = 1 + max((child._depth for child in children), default=0)
        below = Lineage.of([child._lineage for child in children])
        # A source can be given a random sampler at any time.
        self._lineage: Lineage = below.rearranged(type(self).__name__) if children else below.shuffled()
        self._version: object = None
        self._built: dict[frozenset[Cut], fl.Dataset] = {}
        self._exported: Exported | None = None
        self._size: int | None = None
        self._shapes: dict[bool, list[list[int | None]]] = {}
        self._types_found: list[np.dtype[Any]] | None = None
        self._stated_size: int | None = None
        self._counter = EpochCounter()
        self._iterator_epoch = 0

    def _build(self) -> fl.Dataset:
        raise NotImplementedError

    def _find_columns(self) -> list[str]:
        return list(next(iter(Session(asking=True).bound(self._native().epoch(0))), {}))

    def _seed(self, *, shared: bool = False) -> int:
        """With `shared`, every process gets the same one, even if none was set."""
        unset = _seeds.DEFAULT_SEED if shared else self._drawn_seed
        return derive_seed(unset if _seeds.chosen is None else _seeds.chosen, self._depth)

    def _stages(self) -> list[DatasetNode]:
        return [self, *(each for child in self.children if not self._own_epochs for each in child._stages())]

    def _reshuffles(self) -> bool:
        return self.is_shuffled() or any(child._reshuffles() for child in self.children)

    def _share_seeds(self) -> None:
        """Make every process draw the same orders, so that the shares that they take of them cannot overlap."""
        for stage in self._stages():
            stage._drawn_seed = _seeds.DEFAULT_SEED
        self._changed()

    def _changed(self) -> None:
        DatasetNode._latest_change = next(_changes)

    def to_feedline(self) -> fl.Dataset:
        """The native dataset that this one runs as. MindSpore has no such method."""
        if self._lineage.cuts and self._exported is None:
            self._exported = Exported(self._lineage, self._native)
        return self._exported or self._native()

    def _native(self) -> fl.Dataset:
        version = _seeds.chosen, config.get_error_samples_mode(), DatasetNode._latest_change
        if self._version != version:
            self._version, self._built, self._size = version, {}, None
            self._shapes, self._types_found = {}, None
        if (parts := self._lineage.parts()) not in self._built:
            with running():
                self._built[parts] = self._build()
        return self._built[parts]

    # Iterating

    def _next_epoch(self, iterator_epoch: int = 0) -> fl.Dataset:
        """Every stage counts the pass, so a dataset that is derived anew for each epoch still gets a new order.

        Once a seed is set, each iterator starts from the first epoch instead, as programs for MindSpore expect.
        """
        stages = self._stages()
        epoch = Epochs.counted_at(each._counter for each in stages).take() if _seeds.chosen is None else iterator_epoch
        for stage in stages:
            stage._iterator_epoch = iterator_epoch
        return for_new_pass(self._lineage.for_pass(self._native, epoch))

    def _copy_samplers(self, session: Session) -> None:
        """An iterator has the user's samplers as they were when it was made."""

    def _epochs(self, num_epochs: int) -> tuple[Callable[[int], Iterable[Row]], int]:
        """For a new iterator: what gives the rows of each of its epochs, and how many of those there are."""
        session, first, skipped = Session(), 0, 0
        for stage in self._stages():
            stage._copy_samplers(session)
        if step := self.get_init_step():
            first, skipped = divmod(step, self.get_dataset_size() or 1)
            if 0 < num_epochs <= first:
                raise PipelineError(
                    f"the init step is {step}, but there are only {num_epochs} epochs of {len(self)} steps; "
                    "num_epochs must count the epochs that are done too"
                )
            session.repetitions_before = first * max(self.get_repeat_count(), 1)

        def rows(number: int) -> Iterable[Row]:
            epoch = self._next_epoch(first + number)
            if skipped and not number:
                epoch = fl.Dataset(skipping(epoch._plan, skipped))
            return session.rows(epoch, last=first + number + 1 == num_epochs)

        return rows, num_epochs - first if first and num_epochs > 0 else num_epochs

    def set_init_step(self, init_step: int) -> None:
        """New iterators start at this step, which counts from the beginning of the first epoch."""
        self._init_step = whole("init_step", init_step)

    def get_init_step(self) -> int:
        if self._init_step is not None:
            return self._init_step
        return self.children[0].get_init_step() if len(self.children) == 1 else 0

    def create_tuple_iterator(
        self, columns: Names | None = None, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False
    ) -> TupleIterator:
        names = self._existing(names_of(columns)) if columns is not None else self.get_col_names()
        next_epoch, num_epochs = self._epochs(num_epochs)
        return TupleIterator(next_epoch, names, num_epochs, output_numpy, do_copy)

    def create_dict_iterator(
        self, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False
    ) -> DictIterator:
        next_epoch, num_epochs = self._epochs(num_epochs)
        return DictIterator(next_epoch, self.get_col_names(), num_epochs, output_numpy, do_copy)

    def __iter__(self) -> TupleIterator:
        return self.create_tuple_iterator(num_epochs=1)

    # Asking

    def get_col_names(self) -> list[str]:
        if self._columns is None:
            with running():
                self._columns = self._find_columns()
        return list(self._columns)

    def _existing(self, names: Sequence[str] | None) -> list[str]:
        """The given columns, checked, or else the first."""
        known = self.get_col_names()
        for name in names or ():
            if name not in known:
                raise PipelineError(no_such_column(name, known))
        return known[:1] if names is None else list(names)

    @property
    def dataset_size(self) -> int | None:
        """The size, once known. Setting it spares a count, and does not change the rows."""
        return self._size if self._stated_size is None else self._stated_size

    @dataset_size.setter
    def dataset_size(self, size: int | None) -> None:
        self._stated_size = size

    def get_dataset_size(self) -> int:
        if self._stated_size is not None:
            return self._stated_size
        rows = self._native()
        if self._size is None:
            with running():
                self._size = self._count(fl.Dataset(_once_round(rows._plan)))
        return self._size

    def _count(self, rows: fl.Dataset) -> int:
        try:
            return len(Session(sizing=True).bound(rows))
        except fl.CorruptRecordError:
            raise
        except TypeError:
            session = Session()
            return sum(1 for _ in session.bound(rows.epoch(0)))

    def __len__(self) -> int:
        return self.get_dataset_size()

    def __bool__(self) -> bool:
        return True

    def _first_rows(self, count: int) -> list[list[Any]]:
        with running():
            rows = take_rows(Session(asking=True).bound(self._native().epoch(0)), count)
            return [[to_numpy(row[name]) for name in self.get_col_names()] for row in rows]

    # Like MindSpore, these read only once, as reading uses up the random numbers of the user's code.

    def output_shapes(self, estimate: bool = False) -> list[list[int | None]]:
        self._native()
        if flag("estimate", estimate) not in self._shapes:
            columns = zip(*self._first_rows(_ESTIMATED_ROWS if estimate else 1))
            self._shapes[estimate] = [
                [each[0] if len(set(each)) == 1 else None for each in zip(*map(np.shape, values))] for values in columns
            ]
        return list(map(list, self._shapes[estimate]))

    def output_types(self) -> list[np.dtype[Any]]:
        self._native()
        if self._types_found is None:
            types = [np.asarray(value).dtype for row in self._first_rows(1) for value in row]
            self._types_found = [np.dtype(each.kind) if each.kind in "SU" else each for each in types]
        return list(self._types_found)

    def get_batch_size(self) -> int:
        return self._batch_size or (self.children[0].get_batch_size() if self.children else 1)

    def get_repeat_count(self) -> int:
        return self._repeat_count or (self.children[0].get_repeat_count() if self.children else 1)

    def num_classes(self) -> int | None:
        return self.children[0].num_classes() if self.children else None

    def get_class_indexing(self) -> dict[str, Any]:
        return self.children[0].get_class_indexing() if self.children else {}

    def is_shuffled(self) -> bool:
        return self._shuffles or any(child.is_shuffled() for child in self.children)

    def is_sharded(self) -> bool:
        return any(child.is_sharded() for child in self.children)

    def reset(self) -> None:
        """Nothing needs resetting: each iterator starts from the first row."""


def _once_round(node: n.Node) -> n.Node:
    """The size of a dataset that repeats for ever is that of one repetition."""
    if not properties.endless(node):
        return node
    if isinstance(node, n.Repeat) and node.count is None:
        node = dataclasses.replace(node, count=1)
    return node.with_children([_once_round(child) for child in node.children])
