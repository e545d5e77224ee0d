"""Values in a few words, and rows of them in columns. `ds.head()` and the command share these."""

from __future__ import annotations

import contextlib
import io
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from feedline._columns.ragged import Ragged
from feedline._columns.schema import type_string
from feedline.errors import printable

_SHOWN_VALUES, _SHOWN_STEPS, _SHOWN_CHARACTERS, _SHOWN_BYTES = 8, 3, 60, 16
_IMAGE_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF")


def as_text(value: bytes) -> str | bytes:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value


def brief(value: Any) -> str:
    if isinstance(value, Ragged):
        return f"<ragged {value.values.dtype}, {len(value):,} rows, {len(value.values):,} values>"
    if isinstance(value, np.ndarray) and value.ndim > 1 and value.size > _SHOWN_VALUES:
        return f"<{type_string(value.dtype.name, value.shape)}>"
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim):
        has_steps = isinstance(value, list) and all(isinstance(step, np.ndarray) for step in value)
        most, noun = (_SHOWN_STEPS, "steps") if has_steps else (_SHOWN_VALUES, "values")
        shown = ", ".join(map(brief, value[:most]))
        return f"[{shown}]" if len(value) <= most else f"[{shown}, ...] ({len(value):,} {noun})"
    if isinstance(value, bytes | str):
        text = as_text(value) if isinstance(value, bytes) else value
        if isinstance(text, bytes) and (image := _image_text(text)):
            return image
        most, noun = (_SHOWN_CHARACTERS, "characters") if isinstance(text, str) else (_SHOWN_BYTES, "bytes")
        return repr(text) if len(text) <= most else f"{text[:most]!r}... ({len(text):,} {noun})"
    if type(value).__module__.startswith("PIL.") and hasattr(value, "mode"):
        return f"<{value.mode} PIL image, {value.width} x {value.height}>"
    shown = str(value)
    return shown if len(shown) <= _SHOWN_CHARACTERS else f"{shown[:_SHOWN_CHARACTERS]}..."


def _image_text(data: bytes) -> str | None:
    """Only the header is read."""
    from PIL import Image

    with contextlib.suppress(Exception), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with Image.open(io.BytesIO(data), formats=_IMAGE_FORMATS) as image:
            return f"<{image.format} image, {image.width} x {image.height}, {len(data):,} bytes>"
    return None


def aligned(rows: Iterable[Sequence[str]], header: Sequence[str] = (), *, styled: bool = False) -> list[str]:
    """The lines of a table. No cell is wrapped or cut, so that a name can be copied or searched for.

    With `styled`, the header is bold if the output is a terminal.
    """
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, show_header=bool(header))
    for name in header:
        table.add_column(Text(printable(name)))
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=1_000_000, force_jupyter=False, color_system="auto" if styled else None)
    with console.capture() as capture:
        console.print(table)
    return [line.rstrip() for line in capture.get().splitlines()]
