"""What feedline raises and warns of when the data, rather than the program, is at fault."""

from __future__ import annotations

__all__ = ["CorruptRecordError", "FeedlineError", "FeedlineWarning", "SchemaError"]


def printable(text: str) -> str:
    """The text on one line, with control characters and undecodable bytes spelled as Python spells them."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


class _Printable(Exception):
    """Messages quote names that came from files, and end up on terminals and in UTF-8 logs."""

    def __str__(self) -> str:
        return printable(super().__str__())


class FeedlineError(_Printable):
    """The base of every error about data, files or saved states."""


class SchemaError(FeedlineError):
    """A row does not fit its schema, or does not fit the rows beside it."""


class CorruptRecordError(FeedlineError):
    """A file is damaged. `record` counts from 0; `offset` is in bytes, after decompression.

    `rows` is how many rows it costs to pass over the damage, or None where the file does not tell.
    """

    def __init__(self, path: str, record: int, offset: int, problem: str, rows: int | None = None) -> None:
        super().__init__(f"{path}: record {record} at offset {offset}: {problem}")
        self.path, self.record, self.offset, self.problem = path, int(record), int(offset), problem
        self.rows = None if rows is None else int(rows)

    def __reduce__(self) -> tuple[object, ...]:
        return CorruptRecordError, (self.path, self.record, self.offset, self.problem, self.rows)


def costing(error: Exception, rows: int) -> Exception:
    """Note that skipping this error loses a whole batch of rows."""
    vars(error)["_feedline_rows"] = rows
    return error


def rows_lost(error: Exception) -> int | None:
    """None where that is unknown."""
    rows: int | None = vars(error).get("_feedline_rows", error.rows if isinstance(error, CorruptRecordError) else 1)
    return rows


class FeedlineWarning(_Printable, UserWarning):
    """Something was skipped, rounded or only partly shuffled."""


class PlanError(FeedlineError, ValueError):
    """A pipeline, or a state given to it, would lose or repeat rows."""
