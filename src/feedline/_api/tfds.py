"""The reader of TensorFlow Datasets folders."""

from __future__ import annotations

from collections.abc import Sequence

from feedline._api.combining import concat
from feedline._api.dataset import Dataset
from feedline._columns.schema import UserSchema, column_names, parse_schema
from feedline._io.paths import PathLike
from feedline._plan.nodes import Read


def read_tfds(
    folder: PathLike,
    split: str = "train",
    columns: str | Sequence[str] | None = None,
    *,
    schema: UserSchema | None = None,
) -> Dataset:
    """Read a dataset that TensorFlow Datasets has prepared, without TensorFlow and without a schema.

    The folder's JSON files give the columns, the class names (`ds.classes`) and the number of rows, so `len` reads
    no record. Nested features are named with `/`, as in `objects/bbox`. Images stay encoded bytes, for
    `fl.image.Decode`. Rows come in the order of the files, and every checksum is verified. A file that has another
    number of records than `dataset_info.json` says raises CorruptRecordError.

    Args:
        folder: The path or URL of the folder that holds `dataset_info.json`. The dataset's or the config's folder
            above it also works, and gives the latest version.
        split: Which rows to read, written as for `tfds.load`: a name such as `"test"`, a slice such as
            `"train[:10%]"`, `"train[100:200]"` or `"train[:2shard]"`, a sum such as `"train+test"`, or `"all"`.
        columns: The columns to read. The name of a nested feature stands for all the columns in it. By default,
            every column is read.
        schema: Changes to some columns, which are seldom needed. It can make a text column `"str"` or `"bytes"`,
            or give a column a default with `fl.Field`. The columns that it leaves out are still read.
    """
    from feedline._formats.tfrecord.tfds.folder import TfdsFolder
    from feedline._formats.tfrecord.tfds.source import open_sources

    if not isinstance(split, str):
        raise TypeError(f"split must be a string such as 'train[:10%]' or 'train+test'; got {split!r:.60}")
    names, changes = None if columns is None else column_names(columns), parse_schema({} if schema is None else schema)
    found = TfdsFolder(folder)
    parts = [Dataset(Read(source)) for source in open_sources(found, found.choose(split), names, changes)]
    return parts[0] if len(parts) == 1 else concat(parts)
