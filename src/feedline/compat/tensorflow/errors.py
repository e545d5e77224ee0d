"""`tf.errors`. Each `OpError` is also a `FeedlineError`."""

from typing import Any as _Any

from feedline.errors import FeedlineError as _FeedlineError


class OpError(_FeedlineError):
    """An operation failed on its data. Takes TensorFlow's (node_def, op, message), or a message alone."""

    error_code = 2

    def __init__(self, node_def: _Any = None, op: _Any = None, message: str | None = None, *details: _Any) -> None:
        if message is None:
            node_def, message = None, str(node_def or "")
        super().__init__(message)
        self.node_def, self.op = node_def, op

    @property
    def message(self) -> str:
        return str(self)


class CancelledError(OpError):
    error_code = 1


class UnknownError(OpError):
    pass


class InvalidArgumentError(OpError):
    error_code = 3


class DeadlineExceededError(OpError):
    error_code = 4


class NotFoundError(OpError):
    error_code = 5


class AlreadyExistsError(OpError):
    error_code = 6


class PermissionDeniedError(OpError):
    error_code = 7


class ResourceExhaustedError(OpError):
    error_code = 8


class FailedPreconditionError(OpError):
    error_code = 9


class AbortedError(OpError):
    error_code = 10


class OutOfRangeError(OpError):
    error_code = 11


class UnimplementedError(OpError):
    error_code = 12


class InternalError(OpError):
    error_code = 13


class UnavailableError(OpError):
    error_code = 14


class DataLossError(OpError):
    error_code = 15


class UnauthenticatedError(OpError):
    error_code = 16


class OperatorNotAllowedInGraphError(TypeError):
    """Python needs the value of a symbolic tensor. A dataset's function that does is run on each row instead."""
