from collections.abc import Callable, Sequence
from typing import TypeAlias

from feedline._columns.column import Array

# Numbers that all images share, or a contiguous array with a line for each.
_Numbers: TypeAlias = Sequence[float] | Array
# An array whose first axis is the images, or an array for each.
_Arrays: TypeAlias = Array | list[Array]
# The bytes of each, or a uint8 array and an int64 array with each one's start and size in it.
_Files: TypeAlias = list[bytes] | tuple[Array, Array]

class Geometries:
    """Which pixels each image shows; see cpp/image_geometry.h. A crop that does not fit raises IndexError.

    Draws may also be a uint64 key for each image.
    """

    def __init__(self, count: int, sizes: _Numbers, /) -> None: ...
    def __len__(self) -> int: ...
    def copy(self) -> Geometries: ...
    def take(self, rows: Array, /) -> Geometries: ...
    def sizes(self) -> Array:
        """The heights and widths, end to end."""
    def common_size(self) -> tuple[int, int] | None: ...
    def corner(self, row: int, /) -> tuple[int, int]:
        """The top and the left that crops have left."""
    def crop(self, boxes: _Numbers, /) -> None: ...
    def center_crop(self, sizes: _Numbers, /) -> None: ...
    def random_crop(self, sizes: _Numbers, draws: _Numbers, /) -> None: ...
    def random_area_crop(
        self, scale: tuple[float, float], ratio: tuple[float, float], tries: int, draws: _Numbers, /
    ) -> None: ...
    def flip(self, vertically: bool, probability: float, draws: _Numbers, /) -> None: ...
    def pad(self, margins: _Numbers, /) -> None: ...
    def resize(self, sizes: _Numbers, /) -> None: ...

class Job:
    """Renders images into `out`: it resizes or pads, rounds to 0..255 if asked, and does the arithmetic in float32."""

    def __init__(
        self,
        geometries: Geometries,
        channels: int,
        sampling: tuple[str, str, bool, bool] | None,
        border: tuple[str, Sequence[float]] | None,
        rounded: bool,
        arithmetic: Sequence[tuple[str, _Numbers]],
        channels_first: bool,
        out: _Arrays,
        read_soon: bool = False,
        /,
    ) -> None:
        """Unless they are to be read soon, large results bypass the caches."""
    def rows_needed(self, row: int, /) -> int:
        """How many rows of an image's source, from the top, it reads."""
    def from_pixels(self, pixels: _Arrays, rows: list[int] | None, /) -> None:
        """Render those rows, or all. `pixels` has the source of each of them."""
    def from_files(
        self, files: _Files, rows: list[int] | None, fast_dct: bool, inflate: Callable[[bytes, int], bytes], /
    ) -> list[int]:
        """The same, with a file for every image. It gives the rows that it declines, as unusual or damaged.

        `inflate` is given the zlib stream of each PNG, and the size that its content must have.
        """

def pixel_sizes(images: list[object], /) -> Array | None:
    """The heights and widths, end to end, if they are all arrays that one `Job` takes."""

def file_sizes(files: _Files, max_pixels: float, /) -> tuple[Array, list[int]]:
    """The heights and widths, end to end, and the rows that are unusual or too large, whose sizes mean nothing."""

def adjust_colors(pixels: _Arrays, changes: _Numbers, out: _Arrays, /) -> None:
    """Of contiguous uint8. The changes are of brightness, contrast, saturation and hue, or NaN for none."""
