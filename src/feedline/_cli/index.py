"""`feedline index`."""

import contextlib
import itertools
import os
from collections.abc import Callable
from typing import Annotated

import numpy as np
from typer import Option

from feedline._cli.arguments import AsJson, Files, Reading
from feedline._cli.formats import FORMATS, find_damaged, refuse_sources, size_of
from feedline._cli.salvage import Fault, walk_tfrecord
from feedline._cli.terminal import counted, progress, say, say_json
from feedline._formats.tfrecord.read_buffer import codec_of
from feedline._io.files import File
from feedline._io.transaction import Output, Transaction, target_path
from feedline._runtime.threads import ExecutionScope
from feedline.errors import FeedlineError


def index(
    files: Files,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FOLDER", help="Where to write, if not beside each file.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the indexes.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write NAME.idx for each TFRecord file, as NVIDIA DALI needs. It verifies every checksum.

    \b
    Examples:
      feedline index 'train-*'
      feedline index /data/train -o indexes/
    """
    format, paths = find_damaged(files, Reading())
    if format != "tfrecord":
        cure = "; feedline repair makes its .db" * (format == "mindrecord")
        raise FeedlineError(f"index takes TFRecord, but {paths[0]} looks like {FORMATS[format].records.title}{cure}")
    for path in paths:
        with File(path) as file:
            if codec := codec_of(file):
                raise FeedlineError(
                    f"{path} is compressed with {codec}, so its records have no offsets in the file; "
                    "make a plain copy with: feedline convert SRC DST.tfrecord"
                )
    targets = [
        target_path((os.path.join(output, os.path.basename(path)) if output else path) + ".idx") for path in paths
    ]
    if len(set(targets)) < len(targets):
        raise FeedlineError(f"two files would share {max(targets, key=targets.count)}; index each folder apart")
    refuse_sources(targets, paths)

    # No index takes its name until all are made.
    with contextlib.ExitStack() as stack:
        temporaries: dict[str, str] = {}
        for _, together in itertools.groupby(sorted(targets, key=os.path.dirname), os.path.dirname):
            transaction = stack.enter_context(Transaction(list(together), overwrite=overwrite))
            temporaries.update(zip(transaction.targets, transaction.temporaries))
        run = stack.enter_context(contextlib.closing(ExecutionScope()))
        advance = stack.enter_context(progress("Indexing", sum(map(size_of, paths)), in_bytes=True))
        counts = [_write_index(path, temporaries[target], target, run, advance) for path, target in zip(paths, targets)]
    if as_json:
        say_json({"files": [{"path": p, "index": t, "rows": n} for p, t, n in zip(paths, targets, counts)]})
    else:
        for target, count in zip(targets, counts):
            say(f"Indexed {counted(count, 'record')} in {target}")


def _write_index(path: str, temporary: str, target: str, run: ExecutionScope, advance: Callable[[int], None]) -> int:
    """A line for each record: its offset and its size, frame included."""
    count = 0
    with contextlib.closing(Output(temporary, target)) as output:
        for found in walk_tfrecord(path, run):
            if isinstance(found, Fault):
                raise FeedlineError(f"{found}. No index was written; first run: feedline repair SRC DST")
            offset, records = found
            numbers = np.column_stack([records.offsets[:-1] - records.offsets[0] + offset, records.lengths])
            output.write(memoryview(b"%d %d\n" * len(records) % tuple(numbers.ravel().tolist())))
            count += len(records)
            advance(len(records.flat))
    return count
