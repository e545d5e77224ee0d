from feedline._columns.column import Array
from feedline._core.image import _Arrays, _Numbers

def turn_hue(pixels: _Arrays, turns: _Numbers, out: _Arrays, /) -> None:
    """Of contiguous float32, as are the next three."""

def scale_saturation(pixels: _Arrays, factors: _Numbers, out: _Arrays, /) -> None: ...
def mix_channels(pixels: _Arrays, weights: _Numbers, out: _Arrays, /) -> None:
    """The weights are those of each channel of `out`, end to end."""

def channel_means(pixels: _Arrays, centres: _Numbers | None, /) -> Array:
    """End to end, as float64. Given a centre for each image, they are of the squared distances from it."""

def rgb_to_hsv(pixels: Array, out: Array, /) -> None:
    """Of contiguous float32, with any axes before the channels."""

def hsv_to_rgb(pixels: Array, out: Array, /) -> None: ...
def sample(pixels: Array, down: Array, across: Array, outside: float, out: Array, /) -> None:
    """Interpolate one contiguous image linearly, at a float32 position for each row and each column of `out`."""

def copy_pixels(pixels: Array, out: Array, /) -> None:
    """Both are images x H x W x C, of uint8 or float32, with any strides but within a pixel."""

def correlate(
    pixels: Array, filters: Array, down: tuple[int, int, int], across: tuple[int, int, int], out: Array, /
) -> None:
    """Filter each channel by itself. The images are shared out evenly, in order, among the filters.

    The arrays are contiguous, of float32 or float64, with four axes. Each direction has its stride, its dilation and
    the number of zeros in front.
    """
