"""Errors in TensorFlow's terms."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator

from feedline.compat._errors import Unsupported as Unsupported
from feedline.compat._errors import refusing, reworded
from feedline.compat.tensorflow import errors
from feedline.errors import CorruptRecordError, FeedlineError

KEEP_A_MODEL = "To keep a 1.x model, import tensorflow.compat.v1 and start the program with `feedline run`"

_KINDS: tuple[tuple[type[Exception], type[errors.OpError]], ...] = (
    (CorruptRecordError, errors.DataLossError),
    (FileNotFoundError, errors.NotFoundError),
    (FileExistsError, errors.AlreadyExistsError),
    (PermissionError, errors.PermissionDeniedError),
    (OSError, errors.FailedPreconditionError),
    (MemoryError, errors.ResourceExhaustedError),
)
# The engine's remedies in TensorFlow's terms, by the code of each hint. Those that it lacks are left out.
_WORDINGS = {
    "compression": "set compression_type to match",
    "pad": "To batch it, use padded_batch or ragged_batch",
    "pad_value": "Correct its value in padding_values",
    "read_jsonl": "for JSON Lines, use TextLineDataset",
    "read_mindrecord": "read it with feedline.read_mindrecord",
    "read_parquet": "read it with feedline.read_parquet",
    "read_text": "use TextLineDataset or CsvDataset",
    "restore": "Restore the file from a good copy",
    "skip_damage": "or add .ignore_errors() to read its other records",
}


def as_op_error(error: Exception) -> Exception:
    """What TensorFlow would raise for a failure while data is flowing."""
    if isinstance(error, errors.OpError | NotImplementedError):
        return error
    kind = next((kind for cause, kind in _KINDS if isinstance(error, cause)), errors.InvalidArgumentError)
    if isinstance(error, CorruptRecordError) and any(hint.code == "record_sizes" for hint in error.hints):
        kind = errors.InvalidArgumentError
    translated = kind(reworded(error, _WORDINGS))
    translated.__cause__ = error
    return translated


@contextlib.contextmanager
def op_errors() -> Iterator[None]:
    """Raise failures of files as TensorFlow would. It can also decorate a function."""
    try:
        yield
    except (OSError, FeedlineError) as error:
        raise as_op_error(error)  # noqa: B904


def _unsupported(what: str) -> Unsupported:
    return Unsupported(f"{what} is not part of feedline's TensorFlow layer, which covers input pipelines")


missing_from = functools.partial(refusing, _unsupported)
