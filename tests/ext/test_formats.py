"""What a format from outside gets with no work of its own."""

import fsspec
import pytest

import feedline as fl
from feedline import ext
from tests.support.outside_formats import Indexed, Scanned, write_numbers

each_kind = pytest.mark.parametrize("source", [Indexed, Scanned])


def numbers(dataset):
    return [int(row["n"]) for row in dataset]


@each_kind
def test_length_explain_and_urls(tmp_path, source):
    path = write_numbers(tmp_path / "a", range(30))
    fsspec.filesystem("memory").pipe(f"/{tmp_path.name}/a", path.read_bytes())
    for where in path, f"memory://{tmp_path.name}/a":
        dataset = ext.read(source(where))
        assert len(dataset) == 30 and numbers(dataset) == list(range(30)) and dataset[17]["n"] == 17
        assert numbers(dataset.shuffle(seed=0)) != sorted(numbers(dataset.shuffle(seed=0))) == list(range(30))
        assert dataset.explain().startswith(f"read_numbers({where})") and dataset.schema == {"n": "int64"}


@each_kind
@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
def test_a_bad_record_is_named_and_costs_one_row(tmp_path, source):
    dataset = ext.read(source(write_numbers(tmp_path / "a", [0, 1, "two", 3])))
    assert numbers(dataset.skip_errors()) == [0, 1, 3]
    with pytest.raises(ValueError, match="a: record 2"):
        numbers(dataset)


@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
def test_damage_is_raised_when_due_or_skipped(tmp_path):
    path = write_numbers(tmp_path / "a", [0, 1, 222])
    path.write_bytes(path.read_bytes()[:-1])
    for _ in "built", "cached":
        rows = iter(ext.read(Indexed(path)))
        assert [next(rows)["n"], next(rows)["n"]] == [0, 1]
        with pytest.raises(fl.CorruptRecordError, match=r"a: record 2 at offset 5: the file is cut short\. Copy it"):
            next(rows)
    skipping = Indexed(path)
    skipping.skips_damage = True
    assert numbers(ext.read(skipping)) == [0, 1] and len(ext.read(skipping)) == 2


@each_kind
def test_a_state_is_refused_after_a_change(tmp_path, source):
    rows = iter(ext.read(source(path := write_numbers(tmp_path / "a", range(9)))))
    next(rows)
    state = rows.state_dict()
    write_numbers(path, range(1, 10))
    with pytest.raises(fl.PlanError, match="has changed"):
        iter(ext.read(source(path))).load_state_dict(state)


def test_a_cache_file_is_made_again_when_the_format_or_its_arguments_change(tmp_path):
    path, cache = write_numbers(tmp_path / "a", range(3)), tmp_path / "rows.cache"

    def cached(factor, offset):
        class Scaled(Indexed):
            def decode(self, records):
                values = [int(record) * factor + self.offset for record in records]
                return ext.blocks_from_columns({"n": values}, records.row_ids)

        source = Scaled(path)
        source.offset = offset
        return numbers(ext.read(source).cache(cache)), cache.stat().st_mtime_ns

    assert cached(1, 0) == cached(1, 0)
    assert [cached(2, 0)[0], cached(2, 1)[0]] == [[0, 2, 4], [1, 3, 5]]


@each_kind
@pytest.mark.filterwarnings("error")
def test_a_cache_file_is_reused_after_the_source_has_been_read(tmp_path, source):
    path, cache = write_numbers(tmp_path / "a", range(3)), tmp_path / "rows.cache"
    assert numbers(ext.read(source(path)).cache(cache)) == [0, 1, 2]
    written, dataset = cache.stat().st_mtime_ns, ext.read(source(path))
    assert len(dataset) == 3 and numbers(dataset.cache(cache)) == [0, 1, 2]
    assert cache.stat().st_mtime_ns == written


def test_slips_are_named(tmp_path):
    with pytest.raises(TypeError, match="an instance of"):
        ext.read(Indexed)
    source = Scanned(write_numbers(tmp_path / "a", range(3)))
    with pytest.raises(fl.SchemaError, match="2 entries for 3 rows"):
        ext.blocks_from_columns({"n": [1, 2]}, source.row_ids(0, 0, 3))
    with pytest.raises(TypeError, match="row_ids must come from"):
        ext.blocks_from_columns({"n": [1, 2]}, range(2))
    with pytest.raises(ValueError, match="one local file or folder"):
        ext.check_source(Indexed, tmp_path / "*")
    unset = Indexed(tmp_path / "a")
    del unset.paths
    with pytest.raises(TypeError, match="find_files"):
        ext.read(unset)
    source.paths = str(tmp_path / "a")
    with pytest.raises(TypeError, match="find_files"):
        ext.read(source)


def test_a_hint_in_an_index_keeps_its_values(tmp_path):
    class Hinting(Indexed):
        index_key = "hinting 1"

        def index_file(self, part, index):
            index.add_damage(0, "it is damaged", fl.errors.Hint("pass page_size=8", "page_size", bytes=8))

    path = write_numbers(tmp_path / "a", [0])
    for _ in "built", "cached":
        with pytest.raises(fl.CorruptRecordError) as raised:
            numbers(ext.read(Hinting(path)))
        assert [(hint.code, hint.values) for hint in raised.value.hints] == [("page_size", {"bytes": 8})]


def test_a_format_that_would_lose_rows_is_refused(tmp_path):
    class Yields(ext.RecordSource):
        def index_file(self, part, index):
            yield 0, 1

        def open_table(self):
            return ext.RecordTable(self.record_index(), lambda records: [])

    class Drops(Yields):
        def index_file(self, part, index):
            index.add(0, 1)

    (tmp_path / "a").write_bytes(b"x")
    for source, problem in (Yields, "neither yield nor return"), (Drops, "a row or an error row for each record"):
        with pytest.raises(TypeError, match=problem):
            list(ext.read(source(ext.find_files(tmp_path / "a"))))
