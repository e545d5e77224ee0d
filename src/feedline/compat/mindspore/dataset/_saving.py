"""`Dataset.save`."""

from __future__ import annotations

from functools import partial

from feedline._internal import MOST_SHARDS, MindRecordSink, PathLike, whole, write
from feedline.compat.mindspore._failures import running
from feedline.compat.mindspore.dataset._node import DatasetNode
from feedline.compat.mindspore.mindrecord import config


def save(dataset: DatasetNode, file_name: PathLike, num_files: int, file_type: str) -> None:
    if file_type != "mindrecord":
        raise ValueError(f"file_type must be 'mindrecord'; got {file_type!r:.60}")
    if whole("num_files", num_files, 1) > MOST_SHARDS:
        raise ValueError(f"num_files must be at most {MOST_SHARDS}; got {num_files}")
    config._refuse_encrypting()
    with running():
        names = {name: name.replace("/", "_") for name in dataset.get_col_names()}
        rows = dataset._next_epoch().select(list(names)).rename(names)
        # The rows decide the schema, rather than the plan, so that the first axis may vary as in MindSpore's files.
        write(rows._plan, 0, partial(MindRecordSink, file_name, shards=num_files))
