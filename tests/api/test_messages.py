"""What errors and warnings say of a file is true, and harmless to print."""

import gzip
import os
import pickle
import struct
import warnings

import pyarrow as pa
import pytest

import feedline as fl
from tests.formats.mindrecord.test_reading import HEADER, KEY, PAGE, SCHEMA, make_rows, patch
from tests.support import mindrecord_files
from tests.support.tfrecord_frames import flipped, framed, raw, records, saved

PAYLOADS = [b"%020d" % number for number in range(100)]
CONTENT = framed(PAYLOADS)
UNKNOWN = "an unknown number of rows"


def losses_of(dataset):
    """The rows read, each loss's count, and what each warning says was skipped."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        rows = iter(dataset)
        count = sum(1 for _ in rows)
    said = [str(each.message).removeprefix("skipped ").partition(":")[0] for each in caught]
    return count, [pickle.loads(pickle.dumps(loss)).rows for loss in rows.losses], said


@pytest.mark.parametrize("order", [lambda dataset: dataset, lambda dataset: dataset.shuffle(seed=0)])
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (flipped(CONTENT, 8 * (360 + 20)), (99, [1], ["a row"])),
        (flipped(CONTENT, 8 * 360), (99, [1], ["a row"])),
        (CONTENT[:360] + bytes(360) + CONTENT[720:], (90, [None], [UNKNOWN])),
        (CONTENT[:380], (10, [None], [UNKNOWN])),
        (gzip.compress(CONTENT, 0)[: 15 + 380], (10, [None], [UNKNOWN])),
    ],
    ids=["content", "length", "hole", "cut", "cut gzip"],
)
def test_what_a_tfrecord_loss_costs(tmp_path, order, content, expected):
    assert losses_of(order(raw(saved(tmp_path / "a", content), on_corrupt="skip"))) == expected


def test_what_a_mindrecord_loss_costs(tmp_path):
    good, bad = (mindrecord_files.write(tmp_path / name, SCHEMA, make_rows()) for name in "ab")
    dataset = fl.read_mindrecord([good, bad], on_corrupt="skip")
    patch(bad, HEADER + 2 * PAGE, bytes([255] * 8))
    assert losses_of(dataset) == losses_of(dataset.shuffle(seed=0)) == (60, [10], ["10 rows"])
    patch(bad, 0, bytes(64))
    assert losses_of(dataset) == (35, [None], [UNKNOWN])


def test_what_a_failed_decryption_costs(tmp_path):
    pytest.importorskip("cryptography")
    path = mindrecord_files.write(tmp_path / "a", SCHEMA, make_rows())
    mindrecord_files.encrypt(path, KEY, HEADER + PAGE + 21)
    patch(path, path.stat().st_size - 40, b"changed")
    count, (lost,), _ = losses_of(fl.read_mindrecord(path, key=KEY, on_corrupt="skip"))
    assert count + lost == 35


@pytest.mark.parametrize("zeros", [1, 512, 3 << 20])
def test_gzip_may_be_padded_with_zeros(tmp_path, zeros):
    padded = gzip.compress(CONTENT) + bytes(zeros)
    assert gzip.decompress(padded * 2) == CONTENT * 2
    assert records(raw(saved(tmp_path / "a", padded * 2))) == PAYLOADS * 2
    assert len(list(fl.read_text(saved(tmp_path / "b", gzip.compress(b"a\nb\n") + bytes(zeros))))) == 2
    with pytest.raises(fl.CorruptRecordError, match="4 bytes that are not gzip"):
        list(raw(saved(tmp_path / "c", padded + b"junk")))


@pytest.mark.parametrize("read", [fl.read_tfrecord, fl.read_text, fl.read_jsonl, fl.read_csv])
@pytest.mark.parametrize("maker", ["Hadoop", "Hadoop, in several blocks", "TensorFlow", "snzip", "snappy-java"])
def test_snappy_is_named(tmp_path, read, maker):
    packed = pa.compress(CONTENT, "snappy", asbytes=True)
    start = {
        "Hadoop": struct.pack(">II", len(CONTENT), len(packed)),
        "Hadoop, in several blocks": struct.pack(">II", 3 * len(CONTENT), len(packed)),
        "TensorFlow": struct.pack(">I", len(packed)),
        "snzip": b"\xff\x06\0\0sNaPpY",
        "snappy-java": b"\x82SNAPPY\0",
    }[maker]
    with pytest.raises(fl.FeedlineError, match="looks like Snappy data"):
        list(read(saved(tmp_path / "part", start + packed)))


ODD_NAME, SPELLED = os.fsdecode(b"\x1b[31m\n\xd0\xc2") + "新", r"\x1b[31m\n\udcd0\udcc2新"


def test_names_in_errors_and_warnings_are_harmless(tmp_path):
    path = saved(tmp_path / ODD_NAME, flipped(CONTENT, 8 * 20))
    with pytest.raises(fl.CorruptRecordError) as damage:
        list(raw(path))
    assert damage.value.path == str(path)
    with pytest.raises(FileExistsError) as exists:
        fl.range(1).write_tfrecord(path)
    with pytest.raises(ZeroDivisionError) as own, pytest.warns(fl.FeedlineWarning) as skipped:
        list(raw(path, on_corrupt="skip").map(lambda row: 1 / 0))
    with pytest.warns(fl.FeedlineWarning) as plain:
        fl.range(1).write_tfrecord(f"{path}.gz")
    note = getattr(own.value, "__notes__", own.value.args)[-1]
    for text in map(str, (damage.value, exists.value, note, skipped[0].message, plain[0].message)):
        assert SPELLED in text
        assert text.isprintable()


def test_names_in_descriptions_are_harmless(tmp_path):
    dataset = fl.read_csv(saved(tmp_path / ODD_NAME, b"\x1b[31mname,b\n1,2\n"))
    assert r"{\x1b[31mname: int64" in repr(dataset)
    for text in repr(dataset), dataset.explain(), dataset.profile():
        assert SPELLED in text
        assert all(map(str.isprintable, text.split("\n")))
