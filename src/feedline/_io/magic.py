"""Telling by its first bytes what a file is, so that a refusal can say so."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TypeAlias

from feedline.errors import Hint

Kind: TypeAlias = tuple[str, Hint | str]
"""What a file is, and what to do about it."""

VARINT = rb"[\x80-\xff]{0,9}[\0-\x7f]"
"""A regular expression for a variable-length integer of protobuf or Snappy."""

_DECOMPRESS = "it is damaged or was compressed twice, so see what its own program makes of it"
_SNAPPY = "Snappy data", "decompress it first, or have it written with zstd or gzip"
# Hadoop's and TensorFlow's Snappy files have no magic number. A block has its packed size, its own, and a literal.
_SNAPPY_BLOCK = rb"(?s)(\0...)(%b)(.)" % VARINT

WRAPPERS: dict[bytes, Kind] = {
    rb"PK\x03\x04": ("a zip archive", "unpack it first"),
    rb"\x28\xb5\x2f\xfd": ("zstd data", _DECOMPRESS),
    rb"BZh[1-9]1AY&SY.{0,64}[\0-\x08]": ("bzip2 data", _DECOMPRESS),
    rb"\xfd7zXZ\0": ("xz data", _DECOMPRESS),
    rb"\x04\x22\x4d\x18": ("lz4 data", _DECOMPRESS),
    rb"\x02\x21\x4c\x18": ("lz4 data in the legacy format", "decompress it first"),
    rb"\xff\x06\0\0sNaPpY|\x82SNAPPY\0": _SNAPPY,
    rb"version https://git-lfs": ("a Git LFS pointer", "run `git lfs pull` to fetch the data"),
}
"""Files that hold or point to the data, and that no reader opens. No real text starts like one."""

_EXPORT = "write it as Parquet or JSON Lines"
_SAVE_AS_TEXT = "save it as CSV or as text"
_AS_ARRAYS = "and give the arrays to fl.from_arrays"
_AS_FILES = Hint("to read such files as rows of bytes, use fl.read_files", "read_files")
_AS_IMAGES = Hint("for a folder of classes use fl.read_image_folder, and otherwise fl.read_files", "read_files")

OTHER_FORMATS: dict[bytes, Kind] = {
    rb"PK\x03\x04.{26}[^\0]{1,250}?\.npy": (
        "a NumPy .npz file, which is a zip archive",
        f"open it with np.load, {_AS_ARRAYS}",
    ),
    rb"PK\x03\x04.{26}[^\0]{1,250}?/data\.pkl": (
        "a PyTorch file",
        f"open it with torch.load, {_AS_ARRAYS}",
    ),
    rb"PK\x03\x04.{26}(\[Content_Types\]\.xml|_rels/|docProps/|xl/)": (
        "an Excel or Word file",
        _SAVE_AS_TEXT,
    ),
    **WRAPPERS,
    rb"7z\xbc\xaf\x27\x1c": ("a 7z archive", "unpack it first"),
    rb"Rar!\x1a\x07": ("a RAR archive", "unpack it first"),
    rb"SQLite format 3\0": (
        "an SQLite database, such as a MindRecord file's index",
        f"name the MindRecord file itself, or query the database and {_EXPORT}",
    ),
    rb"\xff\xd8\xff": ("a JPEG image", _AS_IMAGES),
    rb"\x89PNG": ("a PNG image", _AS_IMAGES),
    rb"GIF8[79]a": ("a GIF image", _AS_IMAGES),
    rb"\x93NUMPY": ("a NumPy .npy file", f"open it with np.load, {_AS_ARRAYS}"),
    rb"\x89HDF|.{512}\x89HDF\r\n": ("an HDF5 file", f"open it with h5py, {_AS_ARRAYS}"),
    rb"ARROW1\0\0|FEA1\0": (
        "an Arrow file",
        "open it with pyarrow.feather, and give the table to fl.from_source",
    ),
    rb"Obj\x01": ("an Avro file", f"read it with fastavro or Spark, and {_EXPORT}"),
    rb"%PDF-": ("a PDF document", "extract its text first"),
    rb"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f": (
        "an ArrayRecord or Riegeli file",
        "copy its records to TFRecord; for TensorFlow Datasets, prepare it with file_format='tfrecord'",
    ),
    rb"RIFF....WAVE|fLaC[\0\x80]|OggS\0|ID3[\x02-\x04]\0": ("an audio file", _AS_FILES),
    rb"RIFF....AVI |\0\0\0.ftyp(isom|mp4|M4[AV]|qt)|\x1a\x45\xdf\xa3": ("a video or audio file", _AS_FILES),
    rb"\xd0\xcf\x11\xe0\xa1\xb1": ("an Excel or Word file of the old kind", _SAVE_AS_TEXT),
    rb"(?i)(\xef\xbb\xbf)?\s*(<!--.*?-->\s*)?<(!doctype html|html[\s>])": (
        "a web page, perhaps from a failed download",
        "download the data again, and check the address and any login",
    ),
    rb"(<\?xml[^>]*>\s*)?<Error><Code>": (
        "an object store's error message, from a failed download",
        "download the data again, and check the address and the credentials",
    ),
}
"""What no reader opens, by signatures that damage does not make by chance. The first to match counts."""

LIKELY_FORMATS: dict[bytes, Kind] = {
    rb'....\0\0\0\0\{\s*"(__metadata__"|[^"]+"\s*:\s*\{\s*"(dtype|shape|data_offsets)")': (
        "a safetensors file",
        f"open it with safetensors.numpy.load_file, {_AS_ARRAYS}",
    ),
    rb"\xff{4}..\0\0[\x04-\x20]\0\0\0": (
        "an Arrow stream, as Hugging Face datasets saves",
        "open it with pyarrow.ipc.open_stream or datasets.load_from_disk, and give the table to fl.from_source",
    ),
    rb"ORC.{0,16}[\0-\x08]": ("an ORC file", f"read it with pyarrow.orc, and {_EXPORT}"),
    rb"\x80([\x04\x05]\x95|[\x02-\x05]([}\]][q\x94(]|\(|c\w+|\x8a\n))|\([dl]p[01]\n": (
        "a Python pickle",
        "if you trust it, load it yourself, and give its rows to fl.from_source",
    ),
    rb"\xff[\xf2\xf3\xfa\xfb]": ("an MP3 audio file", _AS_FILES),
    # Pascal VOC's annotations have no declaration.
    rb"(\xef\xbb\xbf)?\s*<(\?xml|annotations?\b[^>]*>\s*<)": ("XML", f"parse it, and {_EXPORT}"),
    rb"\s*item\s*\{\s*(id|name|display_name)\s*:": (
        "a label map of the Object Detection API",
        "it has only the names of the classes, so name the TFRecord files",
    ),
}
"""The same, by signatures so short that they count only for a file in which nothing else is found."""


def identify(head: bytes, kinds: Mapping[bytes, Kind]) -> Kind | None:
    found = next((kind for pattern, kind in kinds.items() if re.match(pattern, head, re.DOTALL)), None)
    return found or (_SNAPPY if _is_bare_snappy(head) else None)


def _is_bare_snappy(head: bytes) -> bool:
    """Hadoop puts the size of what was written before the blocks that hold it, and TensorFlow puts nothing."""
    for start, most in (4, int.from_bytes(head[:4], "big")), (0, 1 << 24):
        if block := re.match(_SNAPPY_BLOCK, head[start:]):
            packed, size = int.from_bytes(block[1], "big"), varint_value(block[2])
            # Snappy shrinks nothing 32 times, and adds at most a sixth.
            if 0 < size <= most and size / 32 < packed <= 32 + size * 7 / 6 and not block[3][0] & 3:
                return True
    return False


def varint_value(data: bytes) -> int:
    return sum((byte & 0x7F) << 7 * index for index, byte in enumerate(data))
