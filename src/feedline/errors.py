"""What feedline raises and warns of. Each has a `cause`, and `hints` that say what to do about it."""

from __future__ import annotations

import errno
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

__all__ = [
    "CorruptRecordError",
    "ExistsError",
    "FeedlineError",
    "FeedlineWarning",
    "Hint",
    "InvalidValueError",
    "MissingColumnWarning",
    "MissingExtraError",
    "NoFilesError",
    "NotAFolderError",
    "PlanError",
    "RefusedError",
    "SchemaError",
    "StoreError",
]

_Self = TypeVar("_Self", bound="_Explained")


def printable(text: str) -> str:
    """The text on one line, with control characters and undecodable bytes spelled as Python spells them."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


class Hint:
    """A remedy for an error or a warning, which has these in its `hints`.

    Args:
        text: The advice. With a capital letter it is a sentence, and otherwise a clause that goes on from the cause.
        code: A name for advice that mentions part of feedline's Python API, such as "overwrite". Programs can act on
            it, and the command and the drop-in layers use it to word the advice in their own terms.
        **values: The values that the text quotes, by name.
    """

    def __init__(self, text: str, code: str = "", **values: object) -> None:
        self.text, self.code, self.values = text, code, values

    def __repr__(self) -> str:
        return f"Hint({self.text!r}, {self.code!r})"


class _Explained(Exception):
    def __init__(self, cause: str = "", *hints: Hint | str) -> None:
        super().__init__(cause)
        self.cause = cause
        self.hints = tuple(hint if isinstance(hint, Hint) else Hint(hint) for hint in hints if hint)

    def __str__(self) -> str:
        return describe(self)

    @classmethod
    def at(cls: type[_Self], where: str, error: Exception, *hints: Hint | str) -> _Self:
        """Another error's cause and hints, after the place where it happened."""
        cause, own = cause_and_hints(error)
        return cls(f"{where}: {cause}", *own, *hints)


def cause_and_hints(error: BaseException) -> tuple[str, tuple[Hint, ...]]:
    return (str(error.cause), error.hints) if isinstance(error, _Explained) else (str(error), ())


def describe(error: BaseException, wordings: Mapping[str, str] | None = None) -> str:
    """An error's message, safe to print. `wordings` has a template for each code of hint that a front end can offer."""
    return with_hints(*cause_and_hints(error), wordings) if isinstance(error, _Explained) else str(error)


def with_hints(cause: str, hints: Sequence[Hint], wordings: Mapping[str, str] | None = None) -> str:
    for hint in hints:
        text = wordings.get(hint.code, "").format(**hint.values) if wordings is not None and hint.code else hint.text
        if text:
            cause += f"{'.' if text[0].isupper() else ',' if text.startswith('or ') else ';'} {text}"
    return printable(cause)


class FeedlineError(_Explained):
    """The base of every error about data, files or saved states. Most subclasses take the same arguments.

    Args:
        cause: What went wrong, and where. It is kept as the attribute `cause`.
        *hints: What to do about it. They are kept as `Hint` objects in the attribute `hints`.
    """


class SchemaError(FeedlineError):
    """A row does not fit its schema, or does not fit the rows beside it."""


class CorruptRecordError(FeedlineError):
    """A file is damaged. Each argument is kept as an attribute of the same name.

    Args:
        path: The damaged file.
        record: The number of the record, counted from 0.
        offset: Where the damage is, in bytes after decompression.
        problem: What is wrong there.
        *hints: What to do about it.
        rows: How many rows it costs to pass over the damage, or None where the file does not tell.
    """

    def __init__(
        self, path: str, record: int, offset: int, problem: str, *hints: Hint | str, rows: int | None = None
    ) -> None:
        super().__init__(f"{path}: record {record} at offset {offset}: {problem}", *hints)
        self.path, self.record, self.offset, self.problem = path, int(record), int(offset), problem
        self.rows = None if rows is None else int(rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return CorruptRecordError, (self.path, self.record, self.offset, self.problem), vars(self)


class PlanError(FeedlineError, ValueError):
    """A pipeline, or a state given to it, would lose or repeat rows."""


class InvalidValueError(FeedlineError, ValueError):
    """An argument, or a value on its way into a column, cannot be used."""


class NoFilesError(FeedlineError, FileNotFoundError):
    """A path, folder or pattern leads to no data."""

    errno = errno.ENOENT  # By this, readers tell it from damage.


class ExistsError(FeedlineError, FileExistsError):
    """A write would replace something."""


class NotAFolderError(FeedlineError, NotADirectoryError):
    """The path to write leads through a file."""


class StoreError(FeedlineError, OSError):
    """An object store or a server refuses a request, or does not answer."""

    errno = errno.EIO


class RefusedError(StoreError, PermissionError):
    """The credentials are missing, wrong, or not enough."""


class MissingExtraError(FeedlineError, ImportError):
    """An optional dependency is not installed."""


class FeedlineWarning(_Explained, UserWarning):
    """Something was skipped, rounded or only partly shuffled.

    Args:
        cause: What happened, and where. It is kept as the attribute `cause`.
        *hints: What to do about it. They are kept as `Hint` objects in the attribute `hints`.
    """


class MissingColumnWarning(FeedlineWarning):
    """None of the first records has a column that was asked for. A later one may."""


def costing(error: Exception, rows: int) -> Exception:
    """Note that skipping this error loses a whole batch of rows."""
    vars(error)["_feedline_rows"] = rows
    return error


def rows_lost(error: Exception) -> int | None:
    """None where that is unknown."""
    rows: int | None = vars(error).get("_feedline_rows", error.rows if isinstance(error, CorruptRecordError) else 1)
    return rows
