"""The checks pass sound sources and steps, and name the rule that a broken one breaks."""

import dataclasses
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from feedline import ext
from tests.support.outside_formats import Indexed, Scanned, parse, write_numbers


@pytest.fixture
def data(tmp_path):
    write_numbers(tmp_path / "a", range(11))
    write_numbers(tmp_path / "b", range(11, 25))
    return tmp_path


@pytest.mark.parametrize("source", [Indexed, Scanned])
def test_a_sound_source_passes_and_its_files_stay(data, source):
    before = (data / "a").read_bytes()
    ext.check_source(source, data, rows=[{"n": number} for number in range(25)])
    assert (data / "a").read_bytes() == before
    with pytest.raises(AssertionError, match="rows that were expected: at row 24, expected no row"):
        ext.check_source(source, data, rows=[{"n": number} for number in range(24)])


def with_chunks(change):
    class Changed(Scanned):
        def scan(self, part, cursor, sizer):
            return (dataclasses.replace(chunk, **change(chunk)) for chunk in super().scan(part, cursor, sizer))

    return Changed


def with_reads(read):
    class Changed(Indexed):
        def open_table(self):
            table = super().open_table()
            sound, table.read = table.read, lambda positions: read(table, sound, positions)
            return table

    return Changed


def read_through_shared_state(table, sound, positions):
    table.wanted = positions
    time.sleep(0.002)
    return sound(table.wanted)


def read_views(table, sound, positions):
    if not np.array_equal(positions, np.arange(table.length)):
        return sound(positions)
    return vars(table).setdefault("kept", sound(positions))


class RestartsIds(Scanned):
    def row_ids(self, part, first, count):
        return super().row_ids(part, 0, count)


class SharesIds(Scanned):
    def row_ids(self, part, first, count):
        return super().row_ids(0, first, count)


class LoadsLate(Scanned):
    def scan(self, part, cursor, sizer):
        for chunk in super().scan(part, cursor, sizer):
            yield dataclasses.replace(chunk, load=lambda: chunk.load())  # noqa: B023


class Disagrees(Indexed, Scanned):
    def decode(self, records):
        return ext.blocks_from_rows(lambda record: parse(record + b"0"), records, records.row_ids)


class DropsRows(Indexed):
    def decode(self, records):
        return [block.slice(1, len(block)) for block in super().decode(records)]


class WrongType(Indexed):
    def decode(self, records):
        return ext.blocks_from_columns({"n": np.array(list(records)).astype(np.int32)}, records.row_ids)


class WrongText(Indexed):
    def decode(self, records):
        return ext.blocks_from_columns({"n": list(records)}, records.row_ids)


class AlwaysFails(Indexed):
    def decode(self, records):
        return ext.blocks_from_rows(lambda record: {}["typo"], records, records.row_ids)


class FindsDamageLate(Indexed):
    skips_damage = True

    def decode(self, records):
        def checked(record):
            if int(record) == 4:
                raise records.corrupt(0, "a wrong checksum")
            return parse(record)

        return ext.blocks_from_rows(checked, records, records.row_ids)


class HoldsALock(Indexed):
    def __init__(self, files):
        super().__init__(files)
        self.lock = threading.Lock()


class Miscounts(Scanned):
    def count(self):
        return 24


class NamesItsFiles(Indexed):
    def options(self):
        return repr(self.paths)


class HidesItsFiles(Indexed):
    def digests(self):
        return []


class ReadsUnchecked(Indexed):
    def decode(self, records):
        return ext.blocks_from_columns(
            {"n": [Path(self.paths[part]).read_bytes()[0] for part in records.parts]}, records.row_ids
        )

    def open_table(self):
        seen = []
        table = ext.RecordTable(self.record_index(), lambda records: seen.append(records) or self.decode(records))
        table.read(np.arange(table.length))
        table.read = lambda positions: self.decode(seen[0].take(positions))
        return table


@pytest.mark.parametrize(
    ("source", "rule"),
    [
        (with_chunks(lambda chunk: {"cursor": lambda rows: chunk.cursor(rows - 1)}), "cursor 0 must go on after row 0"),
        (with_chunks(lambda chunk: {"cursor": lambda rows: chunk.cursor(chunk.rows)}), "from the cursor 7"),
        (with_chunks(lambda chunk: {"cursor": lambda rows: np.int64(chunk.cursor(rows))}), "plain JSON"),
        (with_chunks(lambda chunk: {"load": lambda: chunk.load()[0]}), "a list of blocks"),
        (with_reads(lambda table, sound, positions: sound(np.sort(positions))), "any positions, in their order"),
        (with_reads(lambda table, sound, positions: sound(np.array(list(dict.fromkeys(positions))))), "with repeats"),
        (with_reads(read_through_shared_state), "Several threads"),
        (with_reads(read_views), "must not keep them"),
        (RestartsIds, "whatever the size of its chunks: at row 1, expected .*record 1.* but got .*record 0"),
        (SharesIds, "a row id of its own"),
        (LoadsLate, "after the scan has ended"),
        (Disagrees, "the same rows as the scan.*at row 1"),
        (DropsRows, "a row or an error row for each record"),
        (WrongType, "fit the schema: .*a: record 0: 'n' is int32"),
        (WrongText, "fit the schema: .*a: record 0: 'n' is bytes"),
        (AlwaysFails, "must give rows: it raised KeyError.*typo"),
        (HoldsALock, "pickled copy"),
        (Miscounts, "it gives 24 for 25"),
        (NamesItsFiles, r"options\(\) must not name them"),
        (HidesItsFiles, "once a file has changed"),
        (ReadsUnchecked, "changes during a pass"),
    ],
)
def test_a_broken_source_is_caught(data, source, rule):
    with pytest.raises(AssertionError, match=rule):
        ext.check_source(source, data)


def test_an_index_that_older_code_made_is_caught(data):
    class Older(Indexed):
        def index_file(self, part, index):
            index.add(1, 1)

    assert len(ext.read(Older(data))) == 2
    with pytest.raises(AssertionError, match="so must index_key"):
        ext.check_source(Indexed, data)


def step(apply, **attributes):
    made = type("Broken", (ext.RandomStep,), {"apply": apply})()
    vars(made).update(attributes)
    return made


def counts_calls(self, values, random):
    self.calls += 1
    return values


@pytest.mark.parametrize(
    ("broken", "rule"),
    [
        (step(lambda self, values, random: values + np.random.rand(len(values))), "must come from `random`"),
        (step(lambda self, values, random: values - values.mean()), "rows beside it"),
        (step(lambda self, values, random: values + random.uniform()[0]), "rows beside it"),
        (step(lambda self, values, random: values[1:]), "63 values for 64 rows"),
        (step(lambda self, values, random: np.add(values, 1, out=values)), "read-only"),
        (step(lambda self, values, random: values, lock=threading.Lock()), "pickled copy"),
        (step(lambda self, values, random: values, helper=parse), "holds an address"),
        (step(counts_calls, calls=0), "same in every run"),
    ],
)
def test_a_broken_step_is_caught(broken, rule):
    with pytest.raises(AssertionError, match=rule):
        ext.check_step(broken, [1.0, 2.0, 3.0])


def test_ext_loads_on_first_use_and_needs_no_pytest():
    code = (
        "import sys, feedline as fl; assert 'feedline.ext' not in sys.modules; "
        "fl.ext.check_source(lambda: fl.range(5)); assert 'pytest' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_damage_may_be_found_in_decoding(data):
    ext.check_source(FindsDamageLate, data)
    assert len(ext.read(FindsDamageLate(data))) == 24
