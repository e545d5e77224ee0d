"""Numbers from strings, and tensors written as strings."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from feedline._internal import Array, choice
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.dtypes import DType, as_dtype
from feedline.compat.tensorflow._graph.op_registry import convert, op
from feedline.compat.tensorflow._graph.tensor import Static
from feedline.compat.tensorflow._ops.list_ops import apply_list_op, as_strings, list_op
from feedline.compat.tensorflow._ops.ragged import RaggedTensor

_SHORT_INTEGER = re.compile(rb"\d{1,9}")
_PADDING = r"^[[:space:]]*(?:\+([^-+]))?|[[:space:]]+$"


def parse_numbers(texts: Any, *, dtype: DType) -> Any:
    """A list or an Arrow array of bytes, as an array of numbers. Going by way of Python's float would round twice."""
    choice("the type of a number", dtype.name, ("float32", "float64", "int32", "int64", "uint32", "uint64"))
    # For one plain number, as in a call on each row, Arrow would take three times as long.
    if isinstance(texts, list) and len(texts) == 1 and _SHORT_INTEGER.fullmatch(texts[0]):
        return np.array([int(texts[0])], dtype.numpy)
    import pyarrow as pa
    import pyarrow.compute as pc

    texts = pa.array(texts, pa.large_binary()) if isinstance(texts, list) else texts
    # Arrow takes hexadecimal integers and not floats, where TensorFlow does the opposite. Nor does it take spaces.
    if not (dtype.is_integer and re.search(rb"[xX]", texts.buffers()[2] or b"")):
        with contextlib.suppress(pa.ArrowInvalid):
            return texts.cast(dtype.name).to_numpy()
        with contextlib.suppress(pa.ArrowInvalid):
            return pc.replace_substring_regex(texts, _PADDING, r"\1").cast(dtype.name).to_numpy()
    if len(texts) != 1:
        return np.array([parse_numbers([text], dtype=dtype)[0] for text in texts.to_pylist()], dtype.numpy)
    text = texts[0].as_py()
    with contextlib.suppress(ValueError):
        if dtype.is_floating and b"0x" in text.lower():
            return np.array([float.fromhex(text.decode())], dtype.numpy)
    raise ValueError(f"the string {text!r:.60} is not a number of type {dtype.name}")


_to_number = list_op(lambda dtype: dtype)(parse_numbers)


def to_number(input: Any, out_type: Any = dtypes.float32, name: str | None = None) -> Any:
    return apply_list_op(_to_number, as_strings(input), dtype=as_dtype(out_type))


@list_op()
def _as_string(items: list[Any], *, dtype: DType, precision: int, style: str, width: int, fill: str) -> Iterable[bytes]:
    if not (dtype.is_floating or dtype.is_complex) and (style or precision >= 0):
        raise ValueError(f"precision, scientific and shortest are for floating-point numbers, not {dtype.name}")
    if len(style) > 1:
        raise ValueError("choose scientific or shortest, not both")
    if dtype.is_bool:
        return (b"true" if item else b"false" for item in items)
    size = str(width) if width > 0 else ""
    end = "s" if dtype is dtypes.string else "d" if dtype.is_integer else style or "f"
    flag, digits = choice("fill", fill, ("", " ", "+", "-", "0", "#")), f".{precision}" if precision >= 0 else ""
    form = f"%{flag}{size}{digits}{end}".encode()
    if dtype.is_complex:
        return (b"(%s,%s)" % (form % item.real, form % item.imag) for item in items)
    if dtype.is_floating and fill == "0":
        spaced = b"%" + form[2:]
        return ((form if np.isfinite(item) else spaced) % item for item in items)
    return map(form.__mod__, items)


def as_string(
    input: Any,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
    name: str | None = None,
) -> Any:
    tensor = input if isinstance(input, RaggedTensor) else convert(input)
    style = "e" * scientific + "g" * shortest
    return apply_list_op(
        _as_string, tensor, dtype=tensor.dtype, precision=precision, style=style, width=width, fill=fill
    )


_ESCAPES = {
    **{code: f"\\{code:03o}" for code in (*range(32), 127)},
    **{ord(plain): "\\" + letter for plain, letter in zip("\n\r\t\"'\\", "nrt\"'\\")},
}


def _format_item(item: Any) -> str:
    if isinstance(item, bytes):
        return f'"{item.decode(errors="surrogateescape").translate(_ESCAPES)}"'
    if as_dtype(item.dtype).is_floating:
        item, brief, full = (item, 15, 17) if item.dtype == np.float64 else (np.float32(item), 6, 9)
        text = f"{item:.{brief}g}"
        return text if type(item)(text) == item else f"{item:.{full}g}"
    return f"({item.real:g},{item.imag:g})" if isinstance(item, np.complexfloating) else str(int(item))


def format_tensor(array: Array, summarize: int) -> str:
    """A tensor as TensorFlow prints it: `summarize` entries from each end of an axis, or all if it is -1."""

    def show(part: Array) -> str:
        if not part.ndim:
            return _format_item(part[()])
        rows = range(len(part))
        places = [*rows[:summarize], None, *rows[len(rows) - summarize :]] if 0 <= 2 * summarize < len(rows) else rows
        gap = "\n" * (part.ndim - 1) + " " * (array.ndim - part.ndim + 1 if part.ndim > 1 else 1)
        return f"[{gap.join('...' if row is None else show(part[row, ...]) for row in places)}]"

    return show(array)


@op(lambda *tensors, between, summarize: Static(dtypes.string, ()))
def _string_format(*tensors: Array, between: tuple[str, ...], summarize: int) -> bytes:
    text = between[0] + "".join(format_tensor(tensor, summarize) + after for tensor, after in zip(tensors, between[1:]))
    return text.encode(errors="surrogateescape")


def format_(template: str, inputs: Any, placeholder: str = "{}", summarize: int = 3, name: str | None = None) -> Any:
    tensors = [convert(each) for each in (inputs if isinstance(inputs, list | tuple) else [inputs])]
    between = tuple(template.split(placeholder))
    if len(between) - 1 != len(tensors):
        raise ValueError(f"the template has {len(between) - 1} placeholders, but there are {len(tensors)} inputs")
    return _string_format(*tensors, between=between, summarize=summarize)
