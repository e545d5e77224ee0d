"""The contract of a source."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import shutil
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, cast

import numpy as np

from feedline._api.dataset import Dataset
from feedline._columns.block import Block, State
from feedline._columns.counter_rng import below, random_permutation
from feedline._columns.row_ids import row_keys
from feedline._plan.nodes import Read
from feedline._protocols.block_sizer import BlockSizer
from feedline._protocols.source import Chunk, ScanSource, Source, TableSource, can_scan
from feedline._protocols.spans import Spans
from feedline._protocols.table import Table
from feedline.errors import CorruptRecordError, FeedlineError, FeedlineWarning
from feedline.ext._comparing import Exact, pickled_copy, require, require_same, rule
from feedline.ext._sources import read

_THREADS, _RANKS, _ROWS_AFTER_A_CURSOR = 4, 3, 20


def check_source(
    make: Callable[..., Source | Dataset],
    data: str | os.PathLike[str] | None = None,
    *,
    rows: Iterable[Mapping[str, Any]] | None = None,
) -> None:
    """Test that a source of your own keeps its contract.

    Args:
        make: A function that takes the path of the data, and returns the source or its dataset.
        data: A local file or folder with a few dozen rows, some of which may be damaged. It is copied, and only the
            copy is changed. Without it, `make` is called with no argument.
        rows: The good rows that the source should give.

    Raises:
        AssertionError: The source breaks a rule, which the message names.
    """
    if data is not None and not (isinstance(data, str | os.PathLike) and os.path.exists(data)):
        raise ValueError(f"data must be one local file or folder, not a glob, a list or a URL; got {data!r:.200}")
    with warnings.catch_warnings(), tempfile.TemporaryDirectory() as folder:
        warnings.simplefilter("ignore", FeedlineWarning)
        source = _source_of(make() if data is None else make(data))
        with rule("The source must give rows"):
            blocks = _all_blocks(source)
            good = [block for block in blocks if block.error is None]
            if (count := sum(map(len, good))) < 2:
                none = AssertionError(f"the check needs two or more good ones, and got {count}")
                raise next((block.error for block in blocks if block.error), none)
        expected = _entries(source, blocks)
        if rows is not None:
            with rule("The source must give the rows that were expected"):
                found = [Exact.of(_plain(row)) for block in good for row in block.rows()]
                require_same(found, [Exact.of(_plain(row)) for row in rows])
        _check_rows(source, good)
        if can_scan(source):
            _check_scan(source, expected)
        if isinstance(source, TableSource) and (source.seekable or source.has_spans):
            _check_table(source, expected)
            _check_spans(source, list(good[0].columns))
        with rule("count() must give the number of rows"), contextlib.suppress(CorruptRecordError):
            require(source.count() in (None, len(expected)), f"it gives {source.count()} for {len(expected)}")
        with rule("A pickled copy must give the same rows, so the source must hold nothing open"):
            require_same(_entries(source, _all_blocks(pickled_copy(source))), expected)
        _check_pipelines(source, [Exact.of(row) for block in good for row in block.rows()])
        if data is not None:
            copy = Path(folder, Path(data).resolve().name)
            (shutil.copytree if os.path.isdir(data) else shutil.copyfile)(data, copy)
            _check_copy(source, _source_of(make(str(copy) if isinstance(data, str) else copy)), good, Path(folder))


def _source_of(made: Source | Dataset) -> Source:
    plan = (made if isinstance(made, Dataset) else read(made))._plan
    if not isinstance(plan, Read):
        raise TypeError("make must give a source, or the dataset of one with no further stage")
    return plan.source


def _plain(value: Any) -> Any:
    """Python's own values, so that the expected rows need not have NumPy's types."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value


class _FixedSizer(BlockSizer):
    def next_rows(self, row_bytes: float) -> int:
        return self.batch_hint


def _chunks(source: ScanSource, size: int, first: int = 0, cursor: State = None) -> Iterator[tuple[int, Chunk]]:
    parts, scan = source.count_parts(), source.open_scan()
    for part in range(first, parts):
        yield from ((part, chunk) for chunk in scan(part, cursor if part == first else None, _FixedSizer(size)))


def _loaded(blocks: list[Block], rows: int) -> list[Block]:
    is_list = isinstance(blocks, list) and all(isinstance(block, Block) for block in blocks)
    require(is_list, f"expected a list of blocks, as blocks_from_rows gives, but got {blocks!r:.60}")
    require(sum(map(len, blocks)) == rows, f"{rows} records gave {sum(map(len, blocks))} rows and error rows")
    return blocks


def _all_blocks(source: Source) -> list[Block]:
    if can_scan(source):
        return [block for _, chunk in _chunks(source, 1000) for block in _loaded(chunk.load(), chunk.rows)]
    assert isinstance(source, TableSource)
    table = source.sound_table()
    return _loaded(table.read(np.arange(table.length)), table.length)


def _entries(source: Source, blocks: Iterable[Block]) -> list[Exact]:
    """Each row with its id, and each error row that the source does not skip."""
    entries = []
    for block in blocks:
        if block.error is None:
            keys = row_keys(block.row_ids, 0).tolist()
            for number, row in enumerate(block.rows()):
                exact = Exact.of(row, f"{block.where(number)}: ")
                entries.append(Exact((exact.key, keys[number]), exact.text))
        elif not (source.skips_damage and isinstance(block.error, CorruptRecordError)):
            entries.append(Exact.of(str(block.error), f"{type(block.error).__name__} "))
    return entries


def _check_rows(source: Source, good: list[Block]) -> None:
    with rule("Each row must have a row id of its own, or rows will share their random numbers"):
        seen: set[int] = set()
        for block in good:
            for number, key in enumerate(row_keys(block.row_ids, 0).tolist()):
                require(key not in seen, f"{block.where(number)} comes twice")
                seen.add(key)
    with rule("The rows must fit the schema"):
        schema = source.schema or {}
        for name in schema:
            require(any(name in block.columns for block in good), f"none has the column {name!r}")
        for block in good if schema else ():
            for number, row in enumerate(block.rows()):
                require(row.keys() <= schema.keys(), f"{block.where(number)} has the columns {list(row)}")
                for name, field in schema.items():
                    if isinstance(value := row.get(name), np.ndarray | np.generic) and not field.nested:
                        axes = itertools.zip_longest(field.shape, value.shape, fillvalue=-1)
                        fits = all(wanted == size or (wanted is None and size >= 0) for wanted, size in axes)
                        problem = (
                            f"{block.where(number)}: {name!r} is {value.dtype} of shape {value.shape}, not {field}"
                        )
                        require(fits and value.dtype == field.dtype, problem)
                    elif isinstance(value, str | bytes):
                        kind = "str" if isinstance(value, str) else "bytes"
                        require(field.type == kind, f"{block.where(number)}: {name!r} is {kind}, not {field}")


def _check_scan(source: ScanSource, expected: list[Exact]) -> None:
    def scanned(size: int, part: int = 0, cursor: State = None) -> Iterator[Exact]:
        for _, chunk in _chunks(source, size, part, cursor):
            yield from _entries(source, _loaded(chunk.load(), chunk.rows))

    with rule("A scan must give the same rows whatever the size of its chunks"):
        for size in 1, 7:
            require_same(list(scanned(size)), expected)
    with rule("Chunks must load on any thread, in any order, after the scan has ended"):
        chunks = [chunk for _, chunk in _chunks(source, 3)]
        with ThreadPoolExecutor(_THREADS) as pool:
            loaded = list(pool.map(lambda chunk: chunk.load(), reversed(chunks)))
        require_same(_entries(source, itertools.chain(*reversed(loaded))), expected)
    done = 0
    for part, chunk in list(_chunks(source, 7)):
        for rows, single in enumerate((single for block in chunk.load() for single in block.split_rows()), 1):
            done += len(_entries(source, [single]))
            with rule("A cursor must be plain JSON, with no NumPy numbers"):
                cursor = json.loads(json.dumps(chunk.cursor(rows)))
            with rule(f"A scan of part {part} from the cursor {cursor} must go on after row {done - 1}"):
                found = list(itertools.islice(scanned(7, part, cursor), _ROWS_AFTER_A_CURSOR))
                require_same(found, expected[done : done + _ROWS_AFTER_A_CURSOR])


def _check_table(source: TableSource, expected: list[Exact]) -> None:
    with rule("The table must give the same rows as the scan, each time that it is opened"):
        table = source.sound_table()
        require_same(_entries(source, _loaded(table.read(np.arange(table.length)), table.length)), expected)

    def check(positions: Any) -> None:
        found = _entries(source, _loaded(table.read(positions), len(positions)))
        require_same(found, [expected[position] for position in positions])

    length = len(expected)
    drawn = [below(np.arange(2 * length), seed, length) for seed in range(2 * _THREADS)]
    with rule("The table must give the rows at any positions, in their order, with repeats"):
        for positions in random_permutation(length, 0), drawn[0], *np.arange(length)[:, None]:
            check(positions)
    with rule("Several threads must be able to read the table at once"), ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(check, drawn))
    with rule("Whoever gets a block may write to its arrays, so the table must not keep them"):
        for block in table.read(np.arange(length)):
            for column in block.columns.values():
                if isinstance(column, np.ndarray) and not column.dtype.hasobject:
                    column[...] = column == 0
        check(np.arange(length))


def _check_spans(source: TableSource, columns: list[str]) -> None:
    def listed(spans: Spans | None) -> list[Any]:
        return [each.tolist() for each in spans or ()]

    if not source.has_spans:
        return
    table = source.sound_table()
    for request_bytes in 0, 1000:
        with rule("The spans must cover the table's rows"):
            spans = table.spans(request_bytes)
            assert spans is not None, "has_spans is true, but the table has none"
            rising = spans.bounds[0] == 0 and spans.bounds[-1] == table.length and (np.diff(spans.bounds) >= 0).all()
            require(bool(rising), f"{table.length} rows have the bounds {spans.bounds}")
            fits = len(spans.bounds) - 1 == len(spans.nbytes) == len(spans.begins) and spans.begins[0]
            require(bool(fits), "each piece needs a size, and the first must begin a span")
        with rule("A projection must have the same spans, or it would change the order of a shuffle"):
            for name in columns:
                narrower = cast(TableSource, source.project([name]))
                require(listed(narrower.sound_table().spans(request_bytes)) == listed(spans), f"see {name!r}")
        whole = np.unique(np.append(spans.bounds[:-1][spans.begins], table.length))
        parts = np.union1d(whole, below(np.arange(table.length // 2), 0, table.length))
        with rule("Held rows must be those that read gives"):
            for cuts, step in (whole, 1), (parts, 1), (parts, 2):
                _check_hold(source, table, cuts[:-1:step], cuts[1::step])


def _check_hold(source: Source, table: Table, starts: Any, stops: Any) -> None:
    held, rows = table.hold(starts, stops), np.concatenate(list(map(np.arange, starts, stops)))
    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(lambda job: job(), reversed(held.jobs)))
    require(held.table.length == len(rows), f"{len(rows)} were asked for, and {held.table.length} are held")
    order = np.append(random_permutation(len(rows), 0), 0)
    found = _loaded(held.table.read(order), len(order))
    require_same(_entries(source, found), _entries(source, table.read(rows[order])))


def _check_pipelines(source: Source, good: list[Exact]) -> None:
    def rows(dataset: Iterable[Any]) -> list[Exact]:
        return list(map(Exact.of, dataset))

    dataset = read(source).skip_errors()
    with rule("The dataset must give the source's rows"):
        require_same(rows(dataset), good)
    with rule("Shuffled ranks must between them get each row once"):
        shares = (read(source).shuffle(seed=0).shard(rank, _RANKS, even="exact") for rank in range(_RANKS))
        found = Counter(row for share in shares for row in rows(share.skip_errors()))
        require(found == Counter(good), f"they got {found.total()} rows, {len(found)} distinct, of {len(good)}")
    with rule("A saved state must resume with the rows that were left"):
        for pipeline in dataset.epoch(0), dataset.shuffle(seed=0).epoch(0):
            first, second = iter(pipeline), iter(pipeline)
            list(itertools.islice(first, len(good) // 2))
            second.load_state_dict(json.loads(json.dumps(first.state_dict())))
            require_same(rows(second), rows(first))


def _check_copy(source: Source, copy: Source, good: Sequence[Block], folder: Path) -> None:
    def digests(source: Source) -> list[str]:
        return [digest for _, digest in source.digests()]

    def values(blocks: Iterable[Block]) -> list[Exact]:
        return [Exact.of(row) for block in blocks if block.error is None for row in block.rows()]

    with rule("A copy of the files must give the same rows. If index_file has changed, so must index_key"):
        require_same(values(_all_blocks(copy)), values(good))
    with rule("A saved state must fit a copy of the files, so options() must not name them"):
        require(copy.options() == source.options(), f"{source.options()!r} became {copy.options()!r}")
        require(digests(copy) == digests(source), "the digests differ")
    reads: list[Callable[[], Iterable[Block]]] = []
    if can_scan(copy):
        chunks = (chunk for _, chunk in _chunks(copy, 1))
        first = next(chunks).load()
        reads.append(lambda: first + [block for chunk in chunks for block in chunk.load()])
    if isinstance(copy, TableSource) and (copy.seekable or copy.has_spans):
        table = copy.open_table()
        reads.append(lambda: table.read(np.arange(table.length)))
    for path in filter(Path.is_file, folder.rglob("*")):
        path.write_bytes(np.invert(np.frombuffer(path.read_bytes(), np.uint8)).tobytes())
        os.utime(path, ns=(time.time_ns(),) * 2)
    with rule("A saved state must be refused once a file has changed, so `paths` must name every file"):
        require(digests(copy) != digests(source), "the digests are as before")
    with rule("A file that changes during a pass must be refused, as open_file and RecordTable do"):
        for read_on in reads:
            try:
                require_same(values(read_on()), values(good))
            except FeedlineError as error:
                require(not isinstance(error, CorruptRecordError), f"it was taken for damage: {error}")
