"""How `convert` writes a format, and what the format can hold."""

from __future__ import annotations

import abc
import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn

from feedline._columns.column import ABSENT
from feedline._columns.schema import Schema
from feedline._columns.schema_inference import ColumnProfile
from feedline._io.compressing import WRITTEN_CODECS
from feedline._io.file_names import split_codec
from feedline._io.files import kind_of, names_in
from feedline._io.transaction import Transaction
from feedline.errors import ExistsError, FeedlineError, FeedlineWarning, Hint, InvalidValueError

_SHARD_NUMBER = r"-\d{5,}-of-\d{5,}"


@dataclass
class Target(abc.ABC):
    """Files to be written. As it stands, it describes a format that holds any row."""

    title: str
    path: str
    shards: int
    compression: str | None
    overwrite: bool
    payload: str | None
    escape_formulas: bool
    page_size: int | None

    codecs: ClassVar[tuple[str, ...]] = ("none", *WRITTEN_CODECS)
    """The first is the default."""
    arguments: ClassVar[tuple[str, ...]] = ()
    """Which of `payload` and `page_size` apply."""
    missing_value: ClassVar[Any] = ABSENT
    """What the sink takes for a missing value. None if the format has no such thing."""

    def __post_init__(self) -> None:
        for name in {"payload", "page_size"}.difference(self.arguments):
            if getattr(self, name) is not None:
                refuse_argument(name, f"{self.title} has no {name.replace('_', ' ')}", "leave that out")
        self.compression = choose_codec(self.title, self.path, self.compression, self.codecs)

    def check_path(self, sources: Iterable[str]) -> None:
        """Before anything is read, so that the answer comes at once. The sink looks again for what it would replace."""
        folder = os.path.dirname(self.path)
        names = filter(self.replaces, names_in(folder)) if kind_of(folder) == "directory" else ()
        refuse_sources(replaced := [os.path.join(folder, name) for name in names], sources)
        if self.path in replaced and is_file(self.path) and not self.overwrite:
            raise ExistsError(f"{self.path} already exists", Hint("pass overwrite=True to replace it", "overwrite"))

    @abc.abstractmethod
    def open(self, schema: Schema) -> Any: ...

    def stage(self) -> tuple[list[str], Transaction]:
        """The shards' names, and the sink's own transaction, still empty, for shards that are written elsewhere."""
        sink = self.open({})
        sink.discard()
        return sink.paths, sink.transaction

    def merge(self, shards: list[str]) -> list[str]:
        """Make one dataset of shards that were each written alone. Gives a file for each target of `stage`."""
        return shards

    def replaces(self, name: str) -> bool:
        """Whether a file of that name, in the same folder, counts as part of the target."""
        return os.path.basename(self.path) in (name, re.sub(_SHARD_NUMBER, "", name))

    def legal_name(self, name: str) -> str:
        """The nearest name that a column may have."""
        return name

    def holds(self, column: ColumnProfile) -> bool:
        return True

    def needs_one_type(self, column: ColumnProfile) -> bool:
        """Whether the values must be cast first, as the sink takes its types from them."""
        return False

    def warning(self, name: str, column: ColumnProfile, lacking: str | None) -> FeedlineWarning | None:
        """What the column loses. `lacking` tells which rows have no value, if any."""
        return None

    def sink_options(self) -> dict[str, Any]:
        codec = None if self.compression == "none" else self.compression
        return {"shards": self.shards, "overwrite": self.overwrite, "compression": codec}


def choose_codec(title: str, path: str, compression: str | None, codecs: Sequence[str]) -> str:
    """The one that was asked for, or that the name tells, or else the first of `codecs`. "none" is a plain file."""
    codec = compression and str(compression).lower()
    stem, named = split_codec(path)
    if named:
        if codec not in (None, named) or named not in codecs:
            hint = f"leave out the {path.removeprefix(stem)}"
            offer = f"The compression of {title} can be {' or '.join(codecs)}"
            raise InvalidValueError(f"{path} would not be {named}, despite its name", hint, offer * (not codec))
        codec = named
    if codec and codec not in codecs:
        choices = " or ".join(codecs)
        refuse_argument("compression", f"the compression of {title} must be {choices}; got {codec!r}")
    return codec or codecs[0]


@contextlib.contextmanager
def checking(*arguments: str) -> Iterator[None]:
    """Notes on a ValueError which arguments it is about, so that the command can name their flags."""
    try:
        yield
    except ValueError as error:
        vars(error).setdefault("_feedline_arguments", arguments)
        raise


def refuse_argument(name: str, cause: str, *hints: str) -> NoReturn:
    with checking(name):
        raise InvalidValueError(cause, *hints)


def refuse_sources(targets: Iterable[str], sources: Iterable[str]) -> None:
    """Raises if writing a target would replace a source, under whatever name."""
    existing = {_identity(target): target for target in targets if is_file(target)}
    for source in sources if existing else ():
        if target := existing.get(_identity(source)):
            raise FeedlineError(f"{target} is a source, and a source is never changed", "choose another name")


def is_file(path: str) -> bool:
    """False too where a store does not let one look."""
    with contextlib.suppress(FeedlineError, OSError):
        return kind_of(path) == "file"
    return False


def _identity(path: str) -> object:
    """What is the same for every name of one file."""
    return (status.st_dev, status.st_ino) if os.path.exists(path) and (status := os.stat(path)) else path
