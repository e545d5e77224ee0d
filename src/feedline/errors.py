"""What feedline raises and warns of when the data, rather than the program, is at fault."""

from __future__ import annotations

__all__ = ["CorruptRecordError", "FeedlineError", "FeedlineWarning", "SchemaError"]


class FeedlineError(Exception):
    """The base of every error about data, files or saved states."""


class SchemaError(FeedlineError):
    """A row does not fit its schema, or does not fit the rows beside it."""


class CorruptRecordError(FeedlineError):
    """A file is damaged. `record` counts from 0; `offset` is in bytes, after decompression."""

    def __init__(self, path: str, record: int, offset: int, problem: str) -> None:
        super().__init__(f"{path}: record {record} at offset {offset}: {problem}")
        self.path, self.record, self.offset, self.problem = path, int(record), int(offset), problem

    def __reduce__(self) -> tuple[object, ...]:
        return CorruptRecordError, (self.path, self.record, self.offset, self.problem)


class FeedlineWarning(UserWarning):
    """Something was skipped, rounded or only partly shuffled."""


class PlanError(FeedlineError, ValueError):
    """A pipeline, or a state given to it, would lose or repeat rows."""
