"""Sources that take a list of files, and the order in which MindSpore's readers and shards go through them."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

import feedline as fl
from feedline._internal import Array, Files, find_files, properties, spans, whole
from feedline._internal import nodes as n
from feedline.compat._bridge import pick, shard_rows, skip_rows, take_rows
from feedline.compat.mindspore._failures import PipelineError, as_pipeline_error
from feedline.compat.mindspore.dataset import config
from feedline.compat.mindspore.dataset._base import Dataset
from feedline.compat.mindspore.dataset.samplers import Shuffle, permuted, select_sampler
from feedline.errors import NoFilesError


@contextlib.contextmanager
def finding_files() -> Iterator[None]:
    try:
        yield
    except NoFilesError as error:
        raise ValueError(str(error)) from None
    except fl.FeedlineError as error:
        raise as_pipeline_error(error) from error


class FileListDataset(Dataset):
    """Files are taken in order of name and dealt to the readers, which then take turns to give a row."""

    _holds_records = False
    _equal_rows = True
    """Whether shards are equal runs of rows, the last wrapping round. Otherwise they are dealt whole files."""

    def __init__(
        self,
        dataset_files: Files,
        num_samples: int | None,
        num_parallel_workers: int | None,
        shuffle: bool | Shuffle | None,
        num_shards: int | None,
        shard_id: int | None,
    ) -> None:
        super().__init__()
        with finding_files():
            self.dataset_files = sorted(find_files(dataset_files, records=self._holds_records))
        select_sampler(num_samples, None, shuffle, num_shards, shard_id, PipelineError)  # Only for its checks.
        self.shuffle_level = Shuffle.GLOBAL if shuffle in (None, True, Shuffle.ADAPTIVE) else shuffle
        self.num_shards, self.shard_id = num_shards or 1, shard_id or 0
        self.num_samples = num_samples or 0
        readers = config.get_num_parallel_workers() if num_parallel_workers is None else num_parallel_workers
        self.num_parallel_workers = whole("num_parallel_workers", readers, 1)

    def _read(self, paths: Sequence[str]) -> fl.Dataset:
        """The rows of some of the files, in turn."""
        raise NotImplementedError

    def _reshuffles(self) -> bool:
        return self.shuffle_level in (Shuffle.GLOBAL, Shuffle.FILES)

    def _build(self) -> fl.Dataset:
        paths, cut = self.dataset_files, self._equal_rows and self.num_shards > 1
        if not cut:
            if len(paths) < self.num_shards:
                raise PipelineError(
                    f"{len(paths)} files cannot be dealt to {self.num_shards} shards; pass shard_equal_rows=True"
                )
            paths = paths[self.shard_id :: self.num_shards]
        seed = self._seed(shared=cut)
        if self.shuffle_level is Shuffle.GLOBAL:
            rows = self._read(paths).shuffle(seed=seed)
            rows = shard_rows(rows, self.shard_id, self.num_shards, "pad") if cut else rows
        else:
            order, files = FileOrder(self, paths, cut), functools.partial(permuted, range(len(paths)), seed)
            rows = order.by_epoch(files) if self.shuffle_level is Shuffle.FILES else order.by_name()
        return take_rows(rows, self.num_samples) if self.num_samples else rows


class FileOrder:
    """One shard's rows, for any order of the files."""

    def __init__(self, source: FileListDataset, paths: Sequence[str], cut: bool) -> None:
        self._source, self._paths, self._cut = source, paths, cut

    @functools.cached_property
    def _files(self) -> list[fl.Dataset]:
        return [self._source._read([path]) for path in self._paths]

    @functools.cached_property
    def _counts(self) -> list[int]:
        return list(map(len, self._files))

    def _slices(self, files: Sequence[int]) -> list[tuple[int, int, int]]:
        """Each is a file, its first row in this shard, and the number of its rows."""
        total = sum(self._counts)
        if not self._cut or not total:
            return [(file, 0, self._counts[file]) for file in files]
        share = -(-total // self._source.num_shards)
        skip, slices = share * self._source.shard_id % total, []
        for file in [*files, *files]:
            if (rows := min(self._counts[file] - skip, share)) > 0:
                slices.append((file, skip, rows))
                share -= rows
            skip = max(skip - self._counts[file], 0)
        return slices

    def _readers(self, count: int) -> list[slice]:
        readers = min(self._source.num_parallel_workers, count)
        return [slice(reader, None, readers) for reader in range(readers)]

    def _stream(self, files: Sequence[int]) -> fl.Dataset:
        if self._cut:
            parts = [take_rows(skip_rows(self._files[file], start), rows) for file, start, rows in self._slices(files)]
            readers = [fl.concat(parts[reader]) for reader in self._readers(len(parts))]
        else:
            readers = [
                self._source._read([self._paths[file] for file in files[reader]])
                for reader in self._readers(len(files))
            ]
        return fl.interleave(readers) if len(readers) > 1 else readers[0]

    def _positions(self, files: Sequence[int]) -> Array:
        """The same rows as `_stream` gives, by their places in all the files."""
        numbers, starts, counts = np.array(self._slices(files), np.int64).T
        starts = starts + np.cumsum([0, *self._counts])[numbers]
        readers = [spans(starts[reader], counts[reader]) for reader in self._readers(len(starts))]
        turns = np.concatenate([np.arange(len(reader)) for reader in readers])
        return np.concatenate(readers).take(np.argsort(turns, kind="stable"))

    def by_name(self) -> fl.Dataset:
        files, everything = range(len(self._paths)), self._source._read(self._paths)
        # Reading by position spares the copy that merging several readers' streams takes.
        if len(self._readers(len(files))) > 1 and properties.seekable(everything._plan):
            return pick(everything, lambda *_: self._positions(files))
        return self._stream(files)

    def by_epoch(self, files: Callable[[int], Sequence[int]]) -> fl.Dataset:
        everything = self._source._read(self._paths)
        if properties.seekable(everything._plan):
            return pick(everything, lambda _, epoch: self._positions(files(epoch)))
        return fl.Dataset(n.Deferred(everything._plan, lambda epoch: self._stream(files(epoch))._plan))
