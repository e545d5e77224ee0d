"""`build_index`: the sidecars that feedline's readers use, and the `.idx` files that NVIDIA DALI needs."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from typing import Any

from feedline._api.tools.classification_formats import ClassificationAdapter
from feedline._api.tools.cluster import connected, run_tasks
from feedline._api.tools.formats import FORMATS, READERS, Format, as_records, find_damaged, given_options
from feedline._api.tools.progress import progress_bar
from feedline._api.tools.recovery import walk
from feedline._formats.tfrecord.recovery import file_codec, write_indexes
from feedline._io import index_store, sidecars
from feedline._io.discovery import whole_sets
from feedline._io.parallel import for_each_file
from feedline._io.paths import Files, PathLike
from feedline._plan import properties
from feedline._protocols.adapter import ReadOptions
from feedline._protocols.source import TableSource
from feedline.errors import FeedlineError, Hint, InvalidValueError

_Reader = Callable[[list[str]], Any]


def build_index(
    files: Files,
    folder: PathLike | None = None,
    *,
    overwrite: bool = False,
    dali: bool | None = None,
    reader: _Reader | None = None,
    format: str | None = None,
    ray: str | None = None,
    progress: bool = True,
    **options: Any,
) -> list[dict[str, Any]]:
    """Store each file's index beside it, in a hidden folder, so that no other machine has to build it.

    Damage raises an error, unless `reader` skips it.

    Args:
        files: A path, a folder, a glob, a URL, or a list of those.
        folder: Write only the `.idx` files for DALI, and write them in this folder.
        overwrite: Replace old `.idx` files, and drop the indexes that were stored for other reading options.
        dali: Also give each plain TFRecord file the `NAME.idx` that NVIDIA DALI needs. That is the default, unless
            `ray` or `reader` is given.
        reader: A function that makes a dataset from a list of files. The index then fits that reader's arguments.
        format: The format of the files, such as "csv", where their content misleads.
        ray: "auto" or the HOST:PORT of a Ray cluster, which then runs a task for each file.
        progress: Show a progress bar for long work, in a terminal or a notebook.
        **options: Arguments for reading the files, as for `read`.

    Returns:
        A dict for each file, with its `path`, its `index` and its number of `rows`.
    """
    if folder and (dali is False or reader):
        raise InvalidValueError("a folder is only for the .idx files of DALI", "leave it out")
    if reader and given_options(options):
        raise TypeError("pass either reader= or options for reading")
    adapter, paths, found = find_damaged(files, format, given := given_options(options))
    whole_sets(found)
    adapter, paths = as_records(adapter, paths)
    if not reader:
        _check_format(adapter, paths[0], only_dali=bool(folder))
    for_dali = {}
    if adapter is FORMATS["tfrecord"] and (folder or dali or (dali is None and not (ray or reader))):
        plain = [path for path in paths if folder or not file_codec(path)]
        with walk("Listing offsets", plain, progress) as (_, log):
            for_dali = {each["path"]: each for each in write_indexes(plain, os.fsdecode(folder or ""), overwrite, log)}
    if folder:
        return list(for_dali.values())
    write = partial(_write_sidecar, reader or partial(_read, adapter, given), overwrite)
    return [for_dali.get(each["path"], each) for each in _write_sidecars(write, paths, ray, progress)]


def _check_format(adapter: Format, path: str, *, only_dali: bool) -> None:
    if only_dali and adapter is not FORMATS["tfrecord"]:
        hints = [Hint("fl.repair makes its .db", "repair_makes_db")] * (adapter is FORMATS["mindrecord"])
        cause = f"only TFRecord has an index for another folder, but {path} looks like {adapter.title}"
        raise FeedlineError(cause, "name no folder", *hints)
    if issubclass(adapter, ClassificationAdapter) or adapter is FORMATS["files"]:
        raise FeedlineError(f"{path} looks like {adapter.title}, which needs no index")


def _read(adapter: Format, options: ReadOptions, paths: list[str]) -> Any:
    return adapter(READERS[adapter], paths, options, lambda rows: None).read()


def _write_sidecars(
    write: Callable[[str], dict[str, Any]], paths: list[str], ray: str | None, progress: bool
) -> list[dict[str, Any]]:
    with progress_bar("Indexing", len(paths), shown=progress) as advance:

        def counted(written: dict[str, Any]) -> dict[str, Any]:
            advance(1)
            return written

        if ray is None:
            sidecars.prepare(paths)
            return for_each_file(lambda path: counted(write(path)), paths)
        with connected(ray):
            sidecars.prepare(paths)
            return list(map(counted, run_tasks(write, paths)))


def _write_sidecar(reader: _Reader, overwrite: bool, path: str) -> dict[str, Any]:
    def open_table() -> int:
        source, *others = properties.sources(reader([path])._plan)
        if others or not isinstance(source, TableSource) or not (source.seekable or source.has_spans):
            raise FeedlineError(f"{path} has no index, as its reader can only scan it")
        table = source.open_table()
        if table.damage and not source.skips_damage:
            raise table.damage[0]
        if source.has_spans:
            table.spans(0)
        return table.length

    sidecar, rows = index_store.write_sidecar(path, open_table, keeps_others=not overwrite)
    return {"path": path, "index": sidecar, "rows": rows}
