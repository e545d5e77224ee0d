"""Writing the text indexes of TFRecord files."""

from __future__ import annotations

import contextlib
import itertools
import os
from functools import partial

from feedline._api.tools.detection import find_damaged
from feedline._api.tools.formats import FORMATS
from feedline._api.tools.inputs import size_of
from feedline._api.tools.progress import progress_bar
from feedline._api.tools.results import IndexResult
from feedline._formats.tfrecord.recovery import file_codec, write_text_index
from feedline._io.discovery import whole_sets
from feedline._io.paths import Files, PathLike
from feedline._io.transaction import Output, Transaction, target_path
from feedline._protocols.adapter import ReadOptions
from feedline._protocols.recovery import RecoveryLog
from feedline._protocols.target import refuse_sources
from feedline._runtime.threads import ExecutionScope, in_parallel
from feedline.errors import FeedlineError, Hint


def build_index(
    files: Files, folder: PathLike | None = None, *, overwrite: bool = False, progress: bool = True
) -> list[IndexResult]:
    """Write NAME.idx beside each TFRecord file, or in `folder`, as NVIDIA DALI needs. feedline itself needs none.

    It verifies every checksum, and raises and writes nothing if any file is damaged or compressed.
    """
    paths = _plain_tfrecords(files)
    places = [os.path.join(os.fsdecode(folder), os.path.basename(path)) for path in paths] if folder else paths
    targets = [target_path(place + ".idx") for place in places]
    if len(set(targets)) < len(targets):
        raise FeedlineError(f"two files would share {max(targets, key=targets.count)}", "index each folder apart")
    refuse_sources(targets, paths)

    # No index takes its name until all are made.
    with contextlib.ExitStack() as stack:
        temporaries, results = dict[str, str](), []
        for _, together in itertools.groupby(sorted(targets, key=os.path.dirname), os.path.dirname):
            transaction = stack.enter_context(Transaction(list(together), overwrite=overwrite))
            temporaries.update(zip(transaction.targets, transaction.temporaries))
        scope = stack.enter_context(contextlib.closing(ExecutionScope()))
        advance = stack.enter_context(progress_bar("Indexing", sum(map(size_of, paths)), shown=progress, in_bytes=True))
        for path, target in zip(paths, targets):
            with contextlib.closing(Output(temporaries[target], target)) as output:
                write_text_index(path, output, log := RecoveryLog(advance, partial(in_parallel, scope)))
            results.append(IndexResult(path, target, log.rows))
    return results


def _plain_tfrecords(files: Files) -> list[str]:
    format, paths, found = find_damaged(files, ReadOptions())
    whole_sets(found)
    if format is not FORMATS["tfrecord"]:
        hints = [Hint("fl.repair makes its .db", "repair_makes_db")] * (format is FORMATS["mindrecord"])
        raise FeedlineError(f"only TFRecord is indexed, but {paths[0]} looks like {format.adapter.title}", *hints)
    for path in paths:
        if codec := file_codec(path):
            hint = Hint("make a plain copy with fl.convert", "plain_copy")
            raise FeedlineError(f"{path} is compressed with {codec}, so its records have no offsets in the file", hint)
    return paths
