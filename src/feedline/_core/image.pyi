from collections.abc import Sequence
from typing import TypeAlias

from feedline._columns.column import Array

# The source's length and the resized length; then the first, the step and the count of the pixels that are kept.
_Axis: TypeAlias = tuple[int, int, int, int, int]
# The filter, the grid, and whether to antialias.
_Sampling: TypeAlias = tuple[str, str, bool]

def decode_jpeg_region(data: bytes, top: int, left: int, out: Array, /) -> bool:
    """Fill `out` with RGB pixels from that corner on. False if the JPEG is unusual or damaged."""

def reach(axis: _Axis, sampling: _Sampling, /) -> int:
    """How many source pixels, from the first on, `render` needs along this axis."""

def render(
    pixels: Array,
    rows: _Axis,
    columns: _Axis,
    sampling: _Sampling,
    rounded: bool,
    arithmetic: Sequence[tuple[str, Sequence[float]]],
    channels_first: bool,
    out: Array,
    /,
) -> None:
    """Resize H x W x C pixels, round them to 0..255 if asked, do the arithmetic in float32, and fill `out`."""
