import hashlib
import json
import math
import pickle
import random
import subprocess
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
from feedline import _core
from tests.support.mindrecord_files import HEADER, PAGE, encrypt, write
from tests.support.paths import SHARED_SAMPLES

pytestmark = pytest.mark.filterwarnings("ignore::feedline.errors.FeedlineWarning")

SAMPLES = SHARED_SAMPLES / "mindrecord"
SCHEMA = {"n": {"type": "int32"}, "tag": {"type": "string"}, "ids": {"type": "int64", "shape": [-1]}}
KEY = b"0123456789abcdef"


def make_rows(start=0, stop=35):
    return [{"n": n, "tag": "abc"[n % 3], "ids": [n * 100] * (n % 7)} for n in range(start, stop)]


def plain(rows):
    return [{k: v.tolist() if hasattr(v, "tolist") else v for k, v in row.items()} for row in rows]


def numbers(dataset):
    return [int(row["n"]) for row in dataset]


def write_set(folder, stem="x", start=0, **options):
    names = [f"{stem}{shard}" for shard in range(3)]
    return [
        write(folder / name, SCHEMA, make_rows(start + 12 * k, start + 12 * k + 12), names=names, shard=k, **options)
        for k, name in enumerate(names)
    ]


def patch(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "data", SCHEMA, make_rows())


@pytest.mark.parametrize("version", ["2.0", "3.0"])
def test_every_type_and_shape(tmp_path, version):
    columns = {
        "a": ("int32", None, [-(2**31), 2**31 - 1, 200]),
        "b": ("int64", None, [-(2**63), 2**63 - 1, -33]),
        "c": ("float32", None, [math.nan, -math.inf, 0.5]),
        "d": ("float64", None, [1e300, 3e-8, -0.0]),
        "e": ("string", None, ["", "a\0b\0", "汉字" * 20 + "ENCRYPT"]),
        "f": ("bytes", None, [b"", b"\0\0", b"x"]),
        "g": ("int32", [], [5, -70000, 0]),
        "h": ("float32", [-1, 2], [[], [[1.0, 2.0]], [[3.0, 4.0], [5.0, math.inf]]]),
        "i": ("int64", [2, -1], [[[], []], [[1], [2**40]], [[1, 2], [3, 4]]]),
        "j": ("float64", [1, 2], [[[1.0, 2.0]]] * 3),
    }
    schema = {k: {"type": t} | ({} if s is None else {"shape": s}) for k, (t, s, _) in columns.items()}
    rows = [{name: column[2][row] for name, column in columns.items()} for row in range(3)]
    backwards = [dict(reversed(row.items())) for row in rows]
    dataset = fl.read_mindrecord(write(tmp_path / "data", schema, backwards, version=version))
    assert repr(plain(dataset)) == repr(plain(dataset[row] for row in range(3))) == repr(rows)
    assert list(dataset.schema.values())[4:] == ["str", "bytes", "int32", "float32[?,2]", "int64[2,?]", "float64[1,2]"]
    assert all(dataset[0][name].dtype == columns[name][0] for name in "abcdghij")
    assert dataset[0]["h"].shape == (0, 2)


@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("bits", [32, 64])
def test_packed_integers(tmp_path, portable, bits):
    chance = random.Random(bits)

    def number():
        limit = 2 ** (chance.choice([8, 16, 32, bits]) - 1)
        return chance.choice([-limit, limit - 1, chance.randrange(-limit, limit)])

    rows = [{"ids": [number() for _ in range(length)]} for length in range(150)]
    path = write(tmp_path / "data", {"ids": {"type": f"int{bits}", "shape": [-1]}}, rows)
    _core.force_portable(portable)
    try:
        assert plain(fl.read_mindrecord(path)) == rows
    finally:
        _core.force_portable(False)


@pytest.mark.parametrize("bits", [32, 64])
def test_a_large_block_of_packed_integers_has_rows_at_every_alignment(tmp_path, tune, bits):
    rng = np.random.default_rng(bits)
    lengths = rng.integers(0, 400, 1000)
    widths = rng.choice([8, 16, 32, bits], lengths.sum(), p=[0.33, 0.33, 0.33, 0.01])
    values = (rng.integers(-(2**63), 2**63, len(widths)) >> 64 - widths).astype(f"int{bits}")
    with fl.MindRecordWriter(tmp_path / "data", {"ids": f"int{bits}[?]"}) as writer:
        for ids in np.split(values, lengths.cumsum()[:-1]):
            writer.write({"ids": ids})
    tune(block_rows=1000)
    (batch,) = fl.read_mindrecord(tmp_path / "data").batch(1000, ragged=["ids"])
    assert np.array_equal(batch["ids"].values, values)


@pytest.mark.parametrize("block_rows", [1, 7, None])
@pytest.mark.parametrize("where", [None, {"tag": ["a", "c"]}])
def test_seeking_and_resuming(tmp_path, tune, block_rows, where):
    tune(block_rows=block_rows)
    dataset = pickle.loads(pickle.dumps(fl.read_mindrecord(write_set(tmp_path)[1], where=where)))
    rows = [row for row in make_rows(0, 36) if not where or row["tag"] != "b"]
    assert plain(dataset) == plain(dataset[row] for row in range(len(dataset))) == rows
    assert sorted(plain(dataset.shuffle(seed=1)), key=lambda row: row["n"]) == rows
    assert plain(dataset.shard(1, 2)) == rows[1::2]
    iterator = iter(dataset)
    for done in range(1, len(rows) + 1):
        next(iterator)
        resumed = iter(dataset)
        resumed.load_state_dict(json.loads(json.dumps(iterator.state_dict())))
        assert plain(resumed) == rows[done:]


def test_one_row_of_many_and_very_uneven_rows(tmp_path):
    rows = [{"n": n, "data": bytes(20000 if n == 1 else 0)} for n in range(1000)]
    path = write(tmp_path / "data", {"n": {"type": "int32"}, "data": {"type": "bytes"}}, rows, group_rows=900)
    assert plain([fl.read_mindrecord(path)[950]]) == [rows[950]]
    iterator = iter(fl.read_mindrecord(path))
    next(iterator), next(iterator)
    iterator.load_state_dict(iterator.state_dict())
    assert plain(iterator) == rows[2:]


def test_where(path, tmp_path):
    assert numbers(fl.read_mindrecord(path, where={"n": range(10), "tag": "b"})) == [1, 4, 7]
    assert plain(fl.read_mindrecord(path, "ids", where={"n": np.int64(2)})) == [{"ids": [200, 200]}]
    assert len(fl.read_mindrecord(path, where={"n": []})) == 0
    floats = write(tmp_path / "floats", {"x": {"type": "float32"}}, [{"x": x} for x in (0.1, math.nan, 2.0, 3.0)])
    assert len(fl.read_mindrecord(floats, where={"x": [0.1, math.nan, 2]})) == 3


@pytest.mark.parametrize("where", [{"n": "3"}, {"n": 1.5}, {"n": 2**70}, {"tag": 3}, {"ids": 1}, {"nope": 1}])
def test_where_that_cannot_match(path, where):
    with pytest.raises(fl.SchemaError, match=next(iter(where))):
        fl.read_mindrecord(path, where=where)


def test_scalars_need_no_blob_page(path):
    path.write_bytes(path.read_bytes()[: HEADER + PAGE])
    assert numbers(fl.read_mindrecord(path, ["n"])) == list(range(35))
    assert sorted(numbers(fl.read_mindrecord(path).select("n").shuffle(seed=0))) == list(range(35))
    assert numbers(fl.read_mindrecord(path, "n", where={"n": 4})) == [4]


def test_a_path_opens_its_set_and_a_list_exactly_its_files(tmp_path):
    paths = write_set(tmp_path)
    (tmp_path / "x0.db").write_text("not needed")
    assert numbers(fl.read_mindrecord(paths[2])) == numbers(fl.read_mindrecord(tmp_path)) == list(range(36))
    assert numbers(fl.read_mindrecord([paths[2], paths[0]])) == [*range(24, 36), *range(12)]
    assert numbers(fl.read_mindrecord(tmp_path / "*1")) == list(range(12, 24))


def test_renamed_missing_and_ambiguous_siblings(tmp_path):
    paths = [path.rename(tmp_path / name) for path, name in zip(write_set(tmp_path), "cba")]
    write_set(tmp_path, "other", 100)
    assert numbers(fl.read_mindrecord(paths[1])) == list(range(36))
    paths[2].unlink()
    with pytest.raises(FileNotFoundError, match="shard 2, written as 'x2'"):
        fl.read_mindrecord(paths[0])
    assert numbers(fl.read_mindrecord(write_set(tmp_path, start=50)[0])) == list(range(50, 86))
    with pytest.raises(fl.FeedlineError, match="could be any of c, x0"):
        fl.read_mindrecord(paths[0])


def test_files_that_differ(path, tmp_path):
    other = write(tmp_path / "other", SCHEMA | {"n": {"type": "int64"}}, make_rows())
    with pytest.raises(fl.SchemaError, match=r"'n' is int32 in .*data but int64 in .*other"):
        fl.read_mindrecord([path, other])


def test_a_file_that_is_written_again(path):
    dataset = fl.read_mindrecord(path)
    assert len(dataset) == 35
    write(path, SCHEMA, [])
    assert len(dataset) == len(list(dataset)) == len(list(dataset.shuffle(seed=0))) == 0


def test_a_cut_file_gives_its_good_rows_first(path):
    path.write_bytes(path.read_bytes()[: HEADER + 3 * PAGE + 40])
    seen = []
    with pytest.raises(fl.CorruptRecordError, match=r"cut short.*records 22 to 29") as caught:
        seen.extend(int(row["n"]) for row in fl.read_mindrecord(path))
    assert (seen, caught.value.record, caught.value.path) == (list(range(22)), 22, str(path))
    for read in len, lambda dataset: list(dataset.shuffle(seed=0)):
        with pytest.raises(fl.CorruptRecordError):
            read(fl.read_mindrecord(path))


@pytest.mark.parametrize("length", [2**64 - 1, 2**40, PAGE])
def test_a_wild_length_loses_only_its_group(path, length):
    patch(path, HEADER + 2 * PAGE, length.to_bytes(8, "little"))
    dataset, kept = fl.read_mindrecord(path, on_corrupt="skip"), [*range(10), *range(20, 35)]
    iterator = iter(dataset)
    assert numbers(iterator) == sorted(numbers(dataset.select("n").shuffle(seed=0))) == kept
    assert (len(dataset), len(iterator.losses)) == (25, 1)
    assert sorted(numbers(fl.read_mindrecord(path).shuffle(seed=0).skip_errors())) == kept


@pytest.mark.parametrize(
    ("page", "change"),
    [
        (1, {"page_size": PAGE + 1}),
        (1, {"page_size": -1}),
        (1, {"page_type_id": 9}),
        (1, {"page_type": "NEW_COLUMN_DATA"}),
        (2, {"start_row_id": 11}),
        (4, {"end_row_id": 34}),
        (4, {"end_row_id": 36}),
        (4, {"end_row_id": 2**39}),
        (0, {"row_group_ids": [{"id": 0, "offset": PAGE * 2}]}),
    ],
)
def test_a_wrong_page_table(tmp_path, page, change):
    path = write(tmp_path / "data", SCHEMA, make_rows(), edit=lambda header: header["page"][page].update(change))
    for columns in "n", "ids":
        with pytest.raises(fl.CorruptRecordError):
            list(fl.read_mindrecord(path, columns))


def test_an_uncommitted_shard(tmp_path):
    paths = write_set(tmp_path)
    patch(paths[1], 0, bytes(8))
    for files in paths[0], paths[1], paths:
        with pytest.raises(fl.CorruptRecordError, match=r"x1.*never committed"):
            list(fl.read_mindrecord(files))
    dataset = fl.read_mindrecord(paths[0], on_corrupt="skip")
    assert numbers(dataset) == sorted(numbers(dataset.shuffle(seed=0))) == [*range(12), *range(24, 36)]


@pytest.mark.parametrize(
    ("name", "value"),
    [("n", 2**31), ("n", "x"), ("tag", "\udcff"), ("ids", [1]), ("ids", [1, 2**40]), ("ids", b"\xff" * 9)],
)
def test_a_bad_value_loses_only_its_row(tmp_path, name, value):
    rows = [row | {"ids": [1, 2]} for row in make_rows(0, 5)]
    rows[3][name] = value
    path = write(tmp_path / "data", SCHEMA | {"ids": {"type": "int32", "shape": [2]}}, rows)
    with pytest.raises(fl.CorruptRecordError, match=f"record 3 .*field '{name}'"):
        list(fl.read_mindrecord(path))
    assert numbers(fl.read_mindrecord(path, on_corrupt="skip")) == [0, 1, 2, 4]


def test_changed_bytes_give_every_row_or_an_error(path):
    original, chance, errors = path.read_bytes(), random.Random(0), 0
    for _ in range(300):
        path.write_bytes(original)
        start, size = chance.choice([(0, 900), (HEADER, 700), (HEADER + PAGE, 150)])
        patch(path, start + chance.randrange(size), chance.randbytes(1))
        try:
            assert len(list(fl.read_mindrecord(path))) == 35
        except fl.FeedlineError:
            errors += 1
    assert errors > 150


def test_encrypted(path):
    encrypt(path, KEY, HEADER + PAGE + 21)
    dataset = fl.read_mindrecord(path, key=KEY.decode())
    assert plain(dataset) == sorted(plain(dataset.shuffle(seed=0)), key=lambda row: row["n"]) == make_rows()
    assert KEY.decode() not in dataset.explain() + json.dumps(iter(dataset).state_dict())
    with pytest.raises(fl.FeedlineError, match="key="):
        fl.read_mindrecord(path)
    with pytest.raises(fl.CorruptRecordError, match="key is wrong"):
        fl.read_mindrecord(path, key=KEY[::-1])
    patch(path, path.stat().st_size - 40, b"changed")
    with pytest.raises(fl.CorruptRecordError, match="decryption failed"):
        list(dataset)


def as_expected(value):
    if isinstance(value, bytes):
        long = {"length": len(value), "sha256": hashlib.sha256(value).hexdigest()}
        return long if len(value) > 64 else {"hex": value.hex()}
    if isinstance(value, np.ndarray):
        return {"shape": list(value.shape), "values": value.ravel().tolist()}
    return value if isinstance(value, str) else value.item()


@pytest.mark.parametrize("archive", sorted(SAMPLES.glob("*.tar.xz")), ids=lambda path: path.name)
def test_files_that_mindspore_wrote(tmp_path, archive):
    subprocess.run(["tar", "xf", archive, "-C", tmp_path], check=True)
    (manifest,) = tmp_path.glob("*/expected.json")
    for name, sample in json.loads(manifest.read_text()).items():
        paths = [manifest.parent / file for file in sample["files"]]
        if "error" in sample:
            with pytest.raises(fl.SchemaError, match="not a MindRecord type"):
                fl.read_mindrecord(paths)
            continue
        for _ in range(2):
            dataset = fl.read_mindrecord(paths if name == "parallel" else paths[-1], key=sample.get("key"))
            for rows in dataset, [dataset[row] for row in range(len(dataset))]:
                assert [{k: as_expected(v) for k, v in row.items()} for row in rows] == sample["rows"], name
            for path in paths:
                Path(f"{path}.db").unlink(missing_ok=True)
            paths = [path.rename(path.with_name(f"{-k} {path.name[::-1]}")) for k, path in enumerate(paths)]
