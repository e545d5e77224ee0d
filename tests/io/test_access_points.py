"""Compressed files are read by range, on several threads and from a cursor, at the cost of what is read."""

import gc
import itertools
import os
import random
import shutil
import zlib

import numpy as np
import pytest

import feedline as fl
from feedline._io.contents import Contents, access_points
from feedline._io.files import File, Snapshot, file_version
from tests.support.packing import SHAPES, deflated, mixed_content, pieces
from tests.support.tfrecord_frames import records

SIZE, SPAN = 1000, 64_000
CONTENT = np.random.default_rng(0).integers(0, 64, 2_000_000, np.uint8).tobytes()
ROWS = pieces(CONTENT, SIZE)


class Disk:
    """Notes the size of each read of a data file, and can change a byte as bad hardware would."""

    def __init__(self):
        self.reads, self.bad_byte = [], -1

    def watch(self, read):
        def watched(*arguments):
            read(*arguments)
            offset, out = arguments[-2:]
            self.reads.append(len(out))
            if 0 <= self.bad_byte - offset < len(out):
                out[self.bad_byte - offset] ^= 1

        return watched


@pytest.fixture
def disk(monkeypatch, tune):
    tune(span_bytes=SPAN)
    disk = Disk()
    monkeypatch.setattr(File, "fill", disk.watch(File.fill))
    monkeypatch.setattr(Snapshot, "read_span", disk.watch(Snapshot.read_span))
    return disk


@pytest.fixture(scope="module")
def packed():
    return deflated(CONTENT, 1, memory=5)


def points(path, codec="gzip"):
    return access_points(str(path), file_version(str(path)), codec).content.tolist()


def ranges_of(path, codec="gzip"):
    contents = Contents(Snapshot([str(path)]), [codec])

    def read(start, stop):
        contents.read_into(0, start, memoryview(out := bytearray(stop - start)))
        return out

    return read


@pytest.mark.parametrize("span_bytes", [64, 20_000])
@pytest.mark.parametrize("shape", SHAPES)
def test_any_range_reads(shape, span_bytes, save, tune):
    tune(span_bytes=span_bytes)
    content, codec, draw = mixed_content(span_bytes, 150_000), shape.split()[0], random.Random(shape)
    path = save(SHAPES[shape](content), "a")
    found, read = points(path, codec), ranges_of(path, codec)
    assert found == sorted({0, *found, len(content)})
    assert (len(found) == 2) == (shape in ("zstd", "bzip2", "xz", "lz4")) or "fixed" in shape
    spans = list(itertools.pairwise(found))
    for start, stop in [*draw.sample(spans, min(len(spans), 20)), (0, len(content))]:
        assert read(start, stop) == content[start:stop]
    for _ in range(10):
        start, stop = sorted(draw.choices(range(len(content) + 1), k=2))
        assert read(start, stop) == content[start:stop]


@pytest.mark.parametrize("flush", [zlib.Z_BLOCK, zlib.Z_SYNC_FLUSH])
@pytest.mark.parametrize("span_bytes", [64, 30_000, 100_000, 400_000])
def test_a_point_is_the_first_block_that_is_far_enough_from_the_last(flush, span_bytes, save, tune):
    """Saved states rest on this."""
    size, content = 3001, CONTENT[:1_000_000]
    packed = deflated(content, 1, memory=9, flush=flush, every=size)
    step = -(-min(max(len(packed) // 16, span_bytes // 4), span_bytes) // size) * size
    for threads, block_rows in (1, 3), (3, None):
        tune(span_bytes=span_bytes, threads=threads, block_rows=block_rows)
        list(fl.read_fixed_length(path := save(packed, str(threads)), SIZE))
        assert points(path) == [*range(0, len(content), step), len(content)]


@pytest.mark.parametrize(("passes", "small", "finds"), [(2, False, True), (1, False, False), (2, True, False)])
def test_a_second_pass_over_a_large_file_finds_the_points(passes, small, finds, packed, save, disk, tune):
    tune(span_bytes=SPAN, ahead_bytes=1 << (25 if small else 20))
    path = save(packed, "a")
    for _ in range(passes):
        assert records(fl.read_fixed_length(path, SIZE)) == ROWS
    assert sum(disk.reads) < 1.2 * passes * len(packed)
    disk.reads.clear()
    assert len(points(path)) > 20 and bool(disk.reads) != finds


def test_indexing_the_records_finds_the_points_in_the_same_pass(save, disk, tune):
    tune(1, span_bytes=SPAN)
    packed = deflated(b"\n".join(row.hex().encode() for row in ROWS), 1, memory=5)
    assert len(fl.read_text(path := save(packed, "a"))) == len(ROWS)
    assert len(points(path)) > 20 and sum(disk.reads) < 1.2 * len(packed)


def test_a_range_past_its_span_is_one_read_of_little_more(packed, save, disk):
    found, read = points(path := save(packed, "a")), ranges_of(path)
    disk.reads.clear()
    start, stop = found[5] + 300, found[10] + 300
    assert read(start, stop) == CONTENT[start:stop]
    assert len(disk.reads) == 1 and disk.reads[0] < (stop - start) * len(packed) / len(CONTENT) + 40_000


def test_long_spans_that_are_read_in_turn_are_read_once(save, disk):
    packed = SHAPES["zstd"](CONTENT)
    points(path := save(packed, "a"), "zstd")
    read = ranges_of(path, "zstd")
    disk.reads.clear()
    for start in range(1, len(CONTENT) - SPAN, SPAN):
        assert read(start - 1, start + SPAN) == CONTENT[start - 1 : start + SPAN]
    assert sum(disk.reads) < 1.3 * len(packed)


def test_resuming_jumps(packed, save, disk, tune):
    tune(span_bytes=SPAN, block_rows=10, ahead_bytes=1 << 20)
    points(path := save(packed, "a"))
    ds = fl.read_fixed_length(path, SIZE)
    rows, resumed = iter(ds), iter(ds)
    assert records(itertools.islice(rows, 1900)) == ROWS[:1900]
    state = rows.state_dict()
    assert records(rows) == ROWS[1900:]
    disk.reads.clear()
    resumed.load_state_dict(state)
    assert records(resumed) == ROWS[1900:] and sum(disk.reads) < len(packed) / 4


def test_full_flushes_need_no_history(save, tune):
    tune(span_bytes=SPAN)
    points(save(deflated(CONTENT, 1, flush=zlib.Z_FULL_FLUSH, every=SPAN), "a"))
    cached = [os.path.join(top, name) for top, _, names in os.walk(os.environ["FEEDLINE_CACHE"]) for name in names]
    assert 0 < sum(map(os.path.getsize, cached)) < 50_000


@pytest.mark.parametrize("threads", [1, 3])
def test_damage_after_indexing_is_found(threads, packed, save, disk, tune):
    tune(span_bytes=SPAN, threads=threads)
    found, read = points(path := save(packed, "a")), ranges_of(path)
    disk.bad_byte = len(packed) // 2
    lost = 0
    for start, stop in itertools.pairwise(found):
        try:
            assert read(start, stop) == CONTENT[start:stop]
        except fl.CorruptRecordError:
            lost += 1
    assert 1 <= lost <= 2
    rows = []
    with pytest.raises(fl.CorruptRecordError, match="the gzip stream is damaged"):
        rows.extend(fl.read_fixed_length(path, SIZE))
    assert records(rows[:990]) == ROWS[:990]


@pytest.mark.parametrize("damaged", [False, True])
def test_a_lost_index_is_built_again_but_hides_no_damage(damaged, packed, save, disk):
    read = ranges_of(save(packed, "a"))
    assert read(0, 10) == CONTENT[:10]
    shutil.rmtree(os.environ["FEEDLINE_CACHE"])
    if damaged:
        disk.bad_byte = len(packed) // 2
        with pytest.raises(fl.CorruptRecordError, match="checksums"):
            read(900_000, 1_100_000)
    else:
        assert read(900_000, 1_100_000) == CONTENT[900_000:1_100_000]


@pytest.mark.parametrize("indexed", [False, True])
def test_a_dropped_pass_leaves_no_thread(indexed, packed, save, tune, our_threads):
    tune(span_bytes=SPAN, threads=4, block_rows=100, ahead_bytes=1 << 20)
    ds = fl.read_fixed_length(path := save(packed, "a"), SIZE)
    points(path) if indexed else records(ds)
    assert records(itertools.islice(ds, 500)) == ROWS[:500]
    gc.collect()
    assert not our_threads()


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("indexed", [False, True])
def test_a_pass_goes_on_in_both_processes_after_a_fork(indexed, packed, save, tune):
    tune(span_bytes=SPAN, threads=4, block_rows=100, ahead_bytes=1 << 20)
    rows = iter(fl.read_fixed_length(path := save(packed, "a"), SIZE))
    points(path) if indexed else records(fl.read_fixed_length(path, SIZE))
    assert records(itertools.islice(rows, 300)) == ROWS[:300]
    if not (child := os.fork()):
        try:
            os._exit(records(rows) != ROWS[300:])
        finally:
            os._exit(1)
    assert records(rows) == ROWS[300:] and os.waitpid(child, 0)[1] == 0
