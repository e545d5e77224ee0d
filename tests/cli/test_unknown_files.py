"""The command says what a file that it cannot read looks like, and what to do with it."""

import io
import pickle
import sqlite3
import struct
import wave
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

from tests.support.command import outcome, output, refusal

TABLE = pa.table({"x": [1, 2, 3]})
PAGE = b"<!DOCTYPE html>\n<html>\n<title>404 Not Found</title>\n</html>\n"


def arrow(opener):
    def write(file):
        with opener(file, TABLE.schema) as writer:
            writer.write_table(TABLE)

    return write


def archive(name):
    def write(file):
        with zipfile.ZipFile(file, "w") as zipped:
            zipped.writestr(name, "x")

    return write


def sound(file):
    with wave.open(file, "wb") as clip:
        clip.setparams((1, 2, 8000, 0, "NONE", ""))
        clip.writeframes(bytes(80))


def database(file):
    connection = sqlite3.connect(file.name)
    connection.execute("create table rows (x)")
    connection.close()


def tensors(file):
    header = b'{"x":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}'
    file.write(struct.pack("<Q", len(header)) + header + b"\1")


KINDS = [
    ("a zip archive", "unpack", archive("train.csv")),
    ("a PyTorch file", "torch.load", archive("weights/data.pkl")),
    ("an Excel or Word file", "CSV", archive("[Content_Types].xml")),
    ("a NumPy .npz", "np.load", lambda file: np.savez(file, x=[1])),
    ("a NumPy .npy", "np.load", lambda file: np.save(file, [1])),
    *(("a Python pickle", "trust", lambda file, n=n: pickle.dump({"x": [1]}, file, n)) for n in (0, 2, 5)),
    ("an Arrow file", "pyarrow", arrow(pa.ipc.new_file)),
    ("an Arrow stream", "pyarrow", arrow(pa.ipc.new_stream)),
    ("an ORC file", "pyarrow", lambda file: pytest.importorskip("pyarrow.orc").write_table(TABLE, file)),
    ("an SQLite database", "query", database),
    ("a safetensors file", "load_file", tensors),
    ("an audio file", "--from files", sound),
    ("a PDF document", "extract", lambda file: Image.new("L", (4, 4)).save(file, "PDF")),
    ("an HDF5 file", "h5py", lambda file: file.write(b"\x89HDF\r\n\x1a\n" + bytes(99))),
    ("an Avro file", "fastavro", lambda file: file.write(b"Obj\x01\x04\x14avro.codec\x08null")),
    ("a web page", "download", lambda file: file.write(PAGE)),
    ("an object store's error", "credentials", lambda file: file.write(b"<?xml ?>\n<Error><Code>AccessDenied")),
    ("XML", "parse", lambda file: file.write(b"<annotation>\n\t<folder>VOC</folder>\n</annotation>\n")),
    ("a label map", "TFRecord", lambda file: file.write(b"item {\n  id: 1\n  name: 'cat'\n}\n")),
    ("a Git LFS pointer", "git lfs pull", lambda file: file.write(b"version https://git-lfs.github.com/spec/v1\n")),
]


@pytest.mark.parametrize(("kind", "remedy", "write"), KINDS, ids=[each[0] for each in KINDS])
def test_each_kind_is_named_with_a_remedy(tmp_path, kind, remedy, write):
    with io.FileIO(path := tmp_path / "data", "w+") as file:
        write(file)
    status, *said = outcome("verify", path)
    for message in refusal("head", path), "".join(said):
        assert (status, f"looks like {kind}" in message, remedy in message) == (1, True, True), message


@pytest.mark.parametrize("name", ["a.csv", "a.txt", "a.jsonl", "a.parquet", "a.tfrecord"])
def test_a_failed_download_is_known_under_any_name(tmp_path, name):
    (path := tmp_path / name).write_bytes(PAGE)
    assert "a web page" in refusal("inspect", path)
    assert "a web page" in "".join(outcome("verify", path)[1:])
    assert "404 Not Found" in output("head", path, "--from", "text")


def test_text_that_starts_like_a_signature_is_text(tmp_path):
    for text in "ORC,x\n1,2\n", "FEA1,x\n1,2\n", "ID3,x\n1,2\n", "ARROW1,x\n1,2\n":
        (tmp_path / "table").write_text(text)
        assert "row 0" in output("head", tmp_path / "table")
