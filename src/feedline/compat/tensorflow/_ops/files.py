"""Whole files as tensors, and the conversions between text and bytes that file names need."""

from __future__ import annotations

import glob
import itertools
import os
from typing import Any

import numpy as np

from feedline._internal import Array, local_only, object_column, reads_files
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.op_registry import convert, op
from feedline.compat.tensorflow._graph.operation import acted
from feedline.compat.tensorflow._graph.tensor import EagerTensor, Static, Tensor


def as_bytes(bytes_or_text: Any, encoding: str = "utf-8") -> bytes:
    if not isinstance(bytes_or_text, str | bytes | bytearray):
        raise TypeError(f"expected bytes or text; got {bytes_or_text!r:.60}")
    return bytes_or_text.encode(encoding) if isinstance(bytes_or_text, str) else bytes(bytes_or_text)


def as_text(bytes_or_text: Any, encoding: str = "utf-8") -> str:
    return bytes_or_text if isinstance(bytes_or_text, str) else as_bytes(bytes_or_text).decode(encoding)


def as_str_any(value: Any, encoding: str = "utf-8") -> str:
    return as_text(value, encoding) if isinstance(value, bytes) else str(value)


def path_to_str(path: Any) -> Any:
    return os.fsdecode(path) if isinstance(path, os.PathLike) else path


def as_path(name: Any) -> str:
    """A local file's name. URLs are refused."""
    return local_only(os.fsdecode(name.numpy() if isinstance(name, EagerTensor) else name).removeprefix("file://"))


def file_names(names: Any) -> Tensor:
    """A string tensor, from one or from paths."""
    names = [path_to_str(name) for name in names] if isinstance(names, list | tuple) else path_to_str(names)
    tensor = convert(names, hint=dtypes.string)
    if tensor.dtype is not dtypes.string:
        raise TypeError(f"file names must be strings or paths; got a tensor of {tensor.dtype!r}")
    return tensor


def matches(pattern: Any) -> list[str]:
    """Sorted. Unlike in a shell, a wildcard also matches a leading dot."""
    # A wildcard at the start of a name is tried again with a dot before it.
    parts = as_path(pattern).replace("[^", "[!").split(os.sep)
    parts = [os.curdir, *parts] if len(parts) == 1 and glob.escape(parts[0]) != parts[0] else parts
    spellings = itertools.product(*([part, "." + part] if part.startswith("*") else [part] for part in parts))
    return sorted({path for spelling in spellings for path in glob.glob(os.sep.join(spelling))})


@op(lambda name: Static(dtypes.string, ()), outside=True)
def _read_file(name: Array) -> bytes:
    with open(as_path(name.item()), "rb") as file:
        return file.read()


@op(lambda name, contents: Static(dtypes.bool_, ()), effectful=True)
def _write_file(name: Array, contents: Array) -> Array:
    path = as_path(name.item())
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "wb") as file:
        file.write(contents.item())
    return np.asarray(True)


@op(lambda patterns: Static(dtypes.string, (None,)), outside=True)
def _matching_files(patterns: Array) -> Array:
    return object_column(sorted(os.fsencode(path) for pattern in patterns.flat for path in matches(pattern)))


reads_files(_read_file, "tf.io.read_file")
reads_files(_matching_files, "tf.io.matching_files")


def read_file(filename: Any, name: str | None = None) -> Tensor:
    return _read_file(file_names(filename))  # type: ignore[no-any-return]


def write_file(filename: Any, contents: Any, name: str | None = None) -> Any:
    """Makes any missing folders."""
    return acted(_write_file(file_names(filename), convert(contents, dtypes.string)))


def matching_files(pattern: Any, name: str | None = None) -> Tensor:
    return _matching_files(file_names(pattern))  # type: ignore[no-any-return]
