"""What the name of a file or a folder tells: whether it is junk, describes data, is compressed or is an image."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence

from feedline._io.paths import name_of

CODEC_SUFFIXES = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bzip2", ".xz": "xz", ".lz4": "lz4"}
CODEC_SUFFIXES |= {".deflate": "zlib"}  # As Hadoop and Spark name it.
INDEX_SUFFIXES = (".idx", ".tfindex")
IMAGE_SUFFIXES = (
    *(".apng", ".bmp", ".gif", ".jfif", ".jpe", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif"),
    *(".tiff", ".webp", ".avif", ".dcm", ".dds", ".dib", ".dng", ".exr", ".hdr", ".heic", ".heif", ".ico", ".j2k"),
    *(".jp2", ".jxl", ".pam", ".pcx", ".pfm", ".psd", ".qoi", ".ras", ".sgi", ".svg", ".tga", ".xbm", ".xpm"),
)
_DOCUMENT_SUFFIXES = (
    *(".md", ".rst", ".html", ".pdf", ".yaml", ".yml", ".toml", ".xml", ".log", ".py", ".sh", ".ipynb"),
    *(".cfg", ".config", ".ini"),
)
TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".json", ".names", *_DOCUMENT_SUFFIXES)
USUAL_SUFFIXES = {"read_csv": (".csv", ".tsv"), "read_jsonl": (".jsonl", ".ndjson"), "read_text": (".txt",)}
USUAL_SUFFIXES |= {"read_webdataset": (".tar", ".tgz")}
"""For each reader whose files' names tell them from those beside them."""
_MEDIA_SUFFIXES = (*IMAGE_SUFFIXES, ".wav", ".flac", ".mp3", ".ogg", ".mp4", ".avi", ".mov", ".mkv", ".webm")
_BESIDE_RECORDS = (".crc", ".db", ".json", *INDEX_SUFFIXES)

_JUNK = re.compile(
    r"(?is)\..*|_success(\.crc)?|_(started|committed)_(vacuum)?\d+|_(common_|spark_)?metadata|_temporary|.*_\$folder\$"
    r"|thumbs\.db|desktop\.ini|__macosx|__pycache__|lost\+found"
)
# Only folders and patterns need these, so they are not compiled on import.
_DESCRIPTION = (
    r"(?i)(readme|licen[cs]e|copying|citation|changelog)(\.(md|txt|rst|html|pdf|cff|bib))?|(md5|sha\d+)sums(\.txt)?"
    r"|(dataset[-_](infos?|dict|metadata)|datapackage)\.json|(.*[-_.])?label_?map\.(txt|json|ya?ml)|.*\.labels\.txt"
    r"|.*\.(pbtxt|md5|sha1|sha256)|licen[cs]e[-_.](mit|apache|bsd|l?gpl|cc)[-\d]*(\.(md|txt))?"
    r"|readme[-_.][a-z]{2}([-_][a-z]{2})?\.(md|rst)"
)
_DESCRIBING_WORD = (
    r"(?i)(?<![a-z])(readme|licen[cs]e|notice|authors|about|description|notes|info|meta(data)?|schema|features|config"
    r"|manifest|stats|statistics|checksums?|labels?|class(es)?|categories|synsets|vocab(ulary)?|id2label|label2id"
    r"|urls_(pos|neg|unsup))(?![a-z])"
)
_ILLUSTRATION = r"(?i)(cover|folder|preview|thumbnail|logo|banner|teaser|overview)\.\w+\Z"
_RECORD_FILE = r"(?i)\.(tfrec|record|mindrecord|parquet)|\d-of-\d"


def is_junk(name: str) -> bool:
    """Hidden, or left behind by a file manager, an archiver or a job runner."""
    return bool(_JUNK.fullmatch(name))


def may_be_data(name: str, records: bool) -> bool:
    """With `records`, the indexes and schemas kept beside record files are not."""
    return not is_junk(name) and not (records and name.lower().endswith(_BESIDE_RECORDS))


def may_describe(name: str) -> bool:
    return bool(re.fullmatch(_DESCRIPTION, name) or re.search(_DESCRIBING_WORD, name) or re.match(_ILLUSTRATION, name))


def split_codec(name: str) -> tuple[str, str | None]:
    """The name without a codec's suffix, and that codec."""
    stem, dot, last = name.rpartition(".")
    codec = CODEC_SUFFIXES.get(dot + last.lower())
    return stem if codec else name, codec


def suffix_of(path: str) -> str:
    """The one that tells the format: `.csv` for `a.csv.gz`."""
    return os.path.splitext(split_codec(name_of(path).lower())[0])[1]


def without_descriptions(
    paths: Sequence[str], nested: Collection[str], records: bool, suffixes: Sequence[str]
) -> list[str]:
    """The files, less those that describe the others or that their rows refer to. `nested` lie in subfolders.

    `suffixes` are the usual ones of a text format.
    """
    names = {path: name for path in paths if not re.fullmatch(_DESCRIPTION, name := os.path.basename(path))}
    found = {path: suffix_of(name) for path, name in names.items()}
    present = set(found.values())
    # Only beside files that are surely of the format can a name show that another is not.
    sure = present & set(suffixes) or (present - {*TEXT_SUFFIXES, *_MEDIA_SUFFIXES} if records else set())
    has_records = records and any(re.search(_RECORD_FILE, names[path]) for path in names if found[path] in sure)

    def is_doubtful(path: str, suffix: str) -> bool:
        if suffix in _MEDIA_SUFFIXES:
            return path in nested or (bool(sure) and (has_records or may_describe(names[path])))
        if not sure or suffix in sure or suffix not in TEXT_SUFFIXES or re.search(_RECORD_FILE, names[path]):
            return False
        is_prose = suffix in _DOCUMENT_SUFFIXES or (has_records and suffix == ".txt")
        return (is_prose and ".txt" not in suffixes) or may_describe(names[path])

    # A file is data if any other with its suffix is.
    kept = {suffix for path, suffix in found.items() if not is_doubtful(path, suffix)} or present
    return [path for path, suffix in found.items() if suffix in kept]
