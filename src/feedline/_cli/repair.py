"""`feedline repair`."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated

from typer import Argument, Option

from feedline._cli.arguments import AsJson, Reading
from feedline._cli.formats import FORMATS, by_name, find_damaged, is_file, refuse_sources, size_of
from feedline._cli.salvage import Fault, add_fault, walk_mindrecord, walk_tfrecord
from feedline._cli.terminal import counted, progress, say, say_json
from feedline._formats.mindrecord.database import default_index
from feedline._formats.mindrecord.encryption import encryption_mode
from feedline._formats.mindrecord.header import Header, parse_header
from feedline._formats.mindrecord.shard_discovery import numbered_set, shard_paths
from feedline._formats.mindrecord.shard_set import ShardSet
from feedline._formats.mindrecord.stored_index import stored_index
from feedline._formats.tfrecord.read_buffer import codec_of
from feedline._io.compression import Deflater
from feedline._io.files import File, kind_of, locate
from feedline._io.transaction import Output, Transaction, target_path
from feedline._runtime.threads import ExecutionScope
from feedline.errors import CorruptRecordError, FeedlineError

_REPAIRABLE = ["tfrecord", "mindrecord"]


def repair(
    sources: Annotated[list[str], Argument(metavar="SRC...", help="TFRecord or MindRecord files, folders or globs.")],
    target: Annotated[str, Argument(metavar="DST", help="The new file or MindRecord set, or a folder.")],
    format: Annotated[
        str | None, Option("--from", metavar="FORMAT", help="tfrecord or mindrecord, where the content misleads.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the target.")] = False,
    as_json: AsJson = False,
) -> None:
    """Copy every good record, and say what was lost. MindRecord gets new indexes and shard names.

    \b
    Examples:
      feedline repair train.tfrecord mended.tfrecord
      feedline repair 'train-*' mended/
      feedline repair renamed.mindrecord0 mended.mindrecord
    """
    if not target:
        raise ValueError("DST is empty; name the new file, or a folder")
    if format:
        by_name(format, "--from", _REPAIRABLE)
    absent: list[Fault] = []
    format, paths = find_damaged(sources, Reading(format), lambda fault: absent.append(Fault(*fault)))
    title = FORMATS[format].records.title
    if format not in _REPAIRABLE:
        raise FeedlineError(f"repair takes TFRecord and MindRecord, but {paths[0]} looks like {title}")
    with progress("Repairing", sum(map(size_of, paths)), in_bytes=True) as advance:
        job = _Repair(paths, target, overwrite, advance, lost=absent)
        written = job.tfrecords() if format == "tfrecord" else job.mindrecords()
    rows_lost = sum(fault.rows or 0 for fault in job.lost)
    uncounted = sum(fault.rows is None for fault in job.lost)
    if as_json:
        lost = list(map(dataclasses.asdict, job.lost))
        say_json({"format": title, "files": written, "rows": job.rows, "lost": lost})
        return
    for fault in job.lost:
        say(f"Lost: {fault}")
    losses = [counted(rows_lost, "row")] * bool(rows_lost)
    losses += [f"whatever was in {counted(uncounted, 'unreadable part')}"] * bool(uncounted)
    where = written[0] if len(written) == 1 else f"{len(written):,} files, {written[0]} to {written[-1]}"
    say(f"Kept {counted(job.rows, 'row')} in {where}; lost {' and '.join(losses) or 'nothing'}")


@dataclass
class _Repair:
    paths: Sequence[str]
    target: str
    overwrite: bool
    advance: Callable[[int], None]
    rows: int = 0
    lost: list[Fault] = dataclasses.field(default_factory=list)

    def tfrecords(self) -> list[str]:
        """A file for each source, with its codec. In a folder, each keeps its name."""
        if len(self.paths) > 1 and is_file(locate(self.target)):
            raise FeedlineError(f"{self.target} is a file, but DST must be a folder for {len(self.paths)} files")
        targets = [self._named(os.path.basename(path), len(self.paths) > 1) for path in self.paths]
        if len(set(targets)) < len(targets):
            raise FeedlineError(f"two sources would both become {max(targets, key=targets.count)}; repair them apart")
        refuse_sources(targets, self.paths)
        with Transaction(targets, overwrite=self.overwrite) as transaction, contextlib.closing(ExecutionScope()) as run:
            for path, temporary, target in zip(self.paths, transaction.temporaries, targets):
                with File(path) as file, contextlib.closing(Output(temporary, target)) as output:
                    out = Deflater(output.write, codec_of(file))
                    for found in walk_tfrecord(path, run):
                        if isinstance(found, Fault):
                            add_fault(self.lost, found)
                        else:
                            out.write(found.records.flat.data)
                            self._kept(len(found.records), len(found.records.flat))
                    out.finish()
            self._require_rows()
        return targets

    def mindrecords(self) -> list[str]:
        """One set, with a shard for each source whose header can be read."""
        headers = self._headers()
        if not headers:
            self._require_rows()
        self.lost += self._absent_shards(headers)
        first = os.path.basename(self.paths[0])
        path = self._named((first.rstrip("0123456789") or first) if len(self.paths) > 1 else first)
        names = {path, *shard_paths(path, len(headers)), *numbered_set(path)}
        refuse_sources(_and_indexes(sorted(names)), _and_indexes(self.paths))
        model = _common_header(headers)
        files = ShardSet.create(path, len(headers), overwrite=self.overwrite)
        files.header = model
        try:
            for shard, (source, header) in enumerate(headers.items()):
                with File(source) as file, stored_index(source, header, None) as index:
                    for found in walk_mindrecord(file, header, index):
                        if isinstance(found, Fault):
                            add_fault(self.lost, found)
                        else:
                            files.add(shard, found.raw, found.blob)
                            self._kept(len(found.raw), len(found.raw.flat) + len(found.blob.flat))
            self._require_rows()
            files.commit()
        finally:
            files.discard()
        return files.paths

    def _headers(self) -> dict[str, Header]:
        headers = {}
        for path in self.paths:
            with File(path) as file:
                if encryption_mode(file):
                    raise FeedlineError(f"{path} is encrypted; for a plain copy, use feedline convert with --key")
                try:
                    headers[path] = parse_header(file)
                except CorruptRecordError as error:
                    self.lost.append(Fault.of(path, error))
        return headers

    def _absent_shards(self, headers: dict[str, Header]) -> list[Fault]:
        """Those that a header lists, and that are not among the sources under any name."""
        found = {(tuple(header.shard_addresses), header.shard_id) for header in headers.values()}
        sets = {tuple(header.shard_addresses): os.path.dirname(path) for path, header in headers.items()}
        return [
            Fault(path, f"shard {number} of {len(names)} is not among the sources")
            for names, folder in sets.items()
            for number, name in enumerate(names)
            if (names, number) not in found and (path := os.path.join(folder, name)) not in self.paths
        ]

    def _named(self, name: str, folder: bool = False) -> str:
        """The target, or `name` within it if it is a folder."""
        folder = folder or self.target.endswith("/") or kind_of(locate(self.target)) == "directory"
        return target_path(os.path.join(self.target, name) if folder else self.target)

    def _kept(self, rows: int, size: int) -> None:
        self.rows += rows
        self.advance(size)

    def _require_rows(self) -> None:
        if self.lost and not self.rows:
            raise FeedlineError(f"no record can be saved, so nothing was written: {self.lost[0]}")


def _and_indexes(paths: Sequence[str]) -> list[str]:
    return [path + suffix for path in paths for suffix in ("", ".db")]


def _common_header(headers: dict[str, Header]) -> Header:
    (first, model), *others = headers.items()
    for path, header in others:
        if (header.specs, header.version) != (model.specs, model.version):
            raise FeedlineError(f"{first} and {path} differ in their fields or version; repair them apart")
    indexable = default_index(set(model.index_fields) & set(model.scalar_fields))
    return dataclasses.replace(
        model,
        page_size=max(header.page_size for header in headers.values()),
        index_fields=[name for name in model.index_fields if name in indexable],
    )
