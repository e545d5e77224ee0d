import gzip
import io
import pickle
import random

import pyarrow
import pytest

import feedline as fl
from feedline._formats.lines import source
from feedline._formats.lines.source import BytesDecoder, LineSource
from feedline._io.line_scanner import scan_lines
from feedline._plan.nodes import Read
from tests.support.line_files import TUNINGS, check_resuming
from tests.support.tfrecord_frames import saved

# In UTF-16, the last line's characters hold the bytes of LF and CR.
LINES = ["first", "  indented\t", "中文", "上不"]


def texts(dataset):
    return [row["text"] for row in dataset]


def by_position(dataset):
    return [dataset[position]["text"] for position in range(len(dataset))]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\n\n \t\r\n"])
@pytest.mark.parametrize(
    ("stored", "mark", "encoding"),
    [
        ("utf-8", "", "utf-8"),
        ("utf-8", "\ufeff", "UTF8"),
        ("utf-8", "", "utf-8-sig"),
        ("gbk", "", "gbk"),
        ("utf-16-le", "\ufeff", "utf-16"),
        ("utf-16-be", "\ufeff", "utf-16"),
        ("utf-16-be", "", "utf-16-be"),
        ("utf-32-le", "\ufeff", "utf-32"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, ending, stored, mark, encoding):
    for last in "", ending:
        data = (mark + ending.join(LINES) + last).encode(stored)
        dataset = fl.read_text(saved(tmp_path / "a", data), encoding=encoding)
        assert texts(dataset) == by_position(dataset) == LINES
        packed = fl.read_text(saved(tmp_path / "b", gzip.compress(data)), encoding=encoding)
        assert (texts(packed), len(packed)) == (LINES, len(LINES))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("keep_blank", [False, True])
def test_random_text_splits_at_each_lf(tmp_path, tune, encoding, keep_blank):
    tune(block_bytes=11)
    chance, expected = random.Random(0), []
    for number, size in enumerate([0, 1, 6000, 0, 2, 30]):
        text = "".join(chance.choices("a上 \t\n\r\x85\u2028", k=size))
        saved(tmp_path / "data" / str(number), text.encode(encoding))
        lines = [line.rstrip("\r\n") for line in io.StringIO(text, newline="\n")]
        expected += [line for line in lines if keep_blank or line.strip(" \t\r")]
    dataset = fl.read_text(tmp_path / "data", encoding=encoding, keep_blank=keep_blank)
    assert texts(dataset) == expected
    assert texts(dataset.shard(1, 3, even="exact")) == expected[1::3]
    assert sorted(texts(pickle.loads(pickle.dumps(dataset)).shuffle(seed=0))) == sorted(expected)


@pytest.mark.parametrize("tuning", TUNINGS)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_resuming_at_every_row(tmp_path, tune, tuning, pack):
    tune(**tuning)
    lines = [f"{number} " + "x" * (number % 5 * 300) for number in range(24)]
    saved(tmp_path / "a", pack(("\ufeff\n" + "\r\n\r\n".join(lines[:15])).encode()))
    saved(tmp_path / "b", pack("\n".join([*lines[15:], "\n"]).encode()))
    check_resuming(fl.read_text(tmp_path), [{"text": line} for line in lines])


def test_only_random_access_needs_an_index_and_it_is_built_once(tmp_path, monkeypatch):
    path = saved(tmp_path / "a", b"a\n\nb\n")
    assert len(fl.read_text(path)) == 2
    monkeypatch.delattr(source, "scan_lines")
    assert by_position(fl.read_text(path)) == ["a", "b"]
    monkeypatch.setattr(source, "scan_lines", scan_lines, raising=False)
    assert by_position(fl.read_text(path, keep_blank=True)) == ["a", "", "b"]
    monkeypatch.setattr(LineSource, "index_file", None)
    assert texts(fl.read_text(saved(tmp_path / "b", b"c\n"))) == ["c"]


def test_a_changed_file_is_indexed_again(tmp_path):
    dataset = fl.read_text(path := saved(tmp_path / "a", b"a\nbcd\n"))
    assert by_position(dataset) == ["a", "bcd"]
    path.write_bytes(b"ab\nc\nd")
    assert by_position(dataset) == ["ab", "c", "d"]


@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
def test_a_line_in_another_encoding_is_named_when_it_is_due(tmp_path):
    dataset = fl.read_text(saved(tmp_path / "a.txt", "one\n\n中文\ntwo".encode("gbk")))
    rows = iter(dataset)
    assert next(rows) == {"text": "one"}
    for read in lambda: next(rows), lambda: dataset[1]:
        with pytest.raises(fl.FeedlineError, match=r"a\.txt: line 3: .*encoding="):
            read()
    assert texts(dataset.skip_errors()) == ["one", "two"]


@pytest.mark.parametrize(
    ("stored", "encoding"), [("utf-16", "utf-8"), ("utf-16-le", "utf-8"), ("utf-8-sig", "gbk"), ("utf-8", "utf-16")]
)
def test_a_whole_file_in_another_encoding_gives_no_rows(tmp_path, stored, encoding):
    saved(tmp_path / "a", "fine".encode(encoding))
    saved(tmp_path / "b", "one\ntwo\n".encode(stored))
    rows = iter(fl.read_text(tmp_path, encoding=encoding).skip_errors())
    assert next(rows) == {"text": "fine"}
    with pytest.raises(fl.FeedlineError, match=r"b: line 1: .*encoding="):
        next(rows)


@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
def test_a_cut_gzip_file_gives_its_whole_lines_and_then_fails(tmp_path):
    saved(tmp_path / "a", gzip.compress(b"one\ntwo\nthree\n", compresslevel=0)[:-11])
    saved(tmp_path / "b", b"four")
    dataset = fl.read_text(tmp_path)
    for read in texts, len:
        with pytest.raises(fl.CorruptRecordError, match="record 2 at offset 8: the gzip stream is cut short"):
            read(dataset)
    check_resuming(dataset.skip_errors(), [{"text": text} for text in ("one", "two", "four")])


def test_a_nul_in_a_line_is_text(tmp_path):
    assert texts(fl.read_text(saved(tmp_path / "a", b"padded\0\0\nb"))) == ["padded\0\0", "b"]


def test_undecoded_lines_keep_every_byte_but_the_line_feed(tmp_path):
    path = saved(tmp_path / "a", b"\xef\xbb\xbfa\r\n\n\xff\0\rb")
    dataset = fl.Dataset(Read(LineSource("lines", path, BytesDecoder(), None, keep_blank=True)))
    assert texts(dataset) == by_position(dataset) == [b"\xef\xbb\xbfa\r", b"", b"\xff\0\rb"]


@pytest.mark.parametrize("encoding", [None, "base64", "klingon"])
def test_the_encoding_is_checked_at_once(tmp_path, encoding):
    with pytest.raises(ValueError, match="encoding"):
        fl.read_text(saved(tmp_path / "a", b""), encoding=encoding)


WRAPPED = {
    "zstd data": gzip.compress(pyarrow.compress(b"a\nb\n", "zstd", asbytes=True)),
    "a Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n",
}


@pytest.mark.parametrize("read", [fl.read_text, fl.read_jsonl, fl.read_csv])
@pytest.mark.parametrize("look", WRAPPED)
def test_a_file_that_only_stands_for_the_text_is_named(tmp_path, read, look):
    # In this encoding any bytes decode.
    with pytest.raises(fl.FeedlineError, match=f"rows: it looks like {look}"):
        list(read(saved(tmp_path / "rows", WRAPPED[look]), encoding="latin-1"))


@pytest.mark.parametrize("line", ["BZh9 is a word", "BZh91AY&SY is no block", "PK", "PAR1", "<html>", "version 2"])
def test_text_may_start_like_another_format(tmp_path, line):
    assert texts(fl.read_text(saved(tmp_path / "rows", line.encode()))) == [line]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_gap_is_a_blank_line_with_a_row_after_it(tmp_path, pack):
    def gap(data, **arguments):
        return fl.read_text(saved(tmp_path / "a", pack(data)), **arguments)._plan.source.gap()

    assert gap(b"a\nb\n\n \n") is None
    assert "a: line 2 " in str(gap(b"a\n" + b" \n" * 100_000 + b"b\n"))
    assert "keep_blank=True" in str(gap(b"\na\n"))
    assert gap(b"\na\n", keep_blank=False) is gap(b"\na\n", keep_blank=True) is None


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32", "utf-8-sig"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_empty_file_has_no_rows_in_any_encoding(save, encoding, pack):
    files = [save(pack(b""), "empty.txt"), save("a\n".encode(encoding), "one.txt")]
    rows = fl.read_text(files, encoding=encoding)
    for dataset in rows, rows.shuffle(seed=0):
        assert (list(dataset), len(dataset)) == ([{"text": "a"}], 1)
