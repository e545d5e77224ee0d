"""A block's images together with the work that is still to be done on them, so that one native call can do it all."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from feedline._columns.column import Array, Column, new_array, object_column
from feedline._core import image as core_image
from feedline.errors import Hint, SchemaError

Numbers: TypeAlias = Sequence[float] | Array
"""Numbers for each image: a tuple, list or array that they share, or a contiguous array with a line for each.

An array is int64 for pixels and otherwise float64. It is not copied, and must not change.
"""
Draws: TypeAlias = Numbers
"""Numbers that are uniform in [0, 1), or a uint64 key for each image, which stands for its `uniform_draws`."""
Operation: TypeAlias = tuple[Literal["+", "-", "*", "/", "<", ">", "#"], Numbers]
"""Done in float32, with one constant or one for each channel. cpp/render.h describes the signs."""

UINT8, FLOAT32 = np.dtype(np.uint8), np.dtype(np.float32)
DECODE_8_BITS = Hint('For 8 bits, give Decode a mode such as "RGB"', "decode_8_bits")


class Sampling(NamedTuple):
    """How to resize. cpp/resample.h describes the filters and the grids."""

    filter: Literal[
        "nearest", "bilinear", "bicubic", "sharp_bicubic", "area", "lanczos3", "lanczos5", "gaussian", "mitchellcubic"
    ]
    grid: Literal["half_pixel", "origin", "corners"] = "half_pixel"
    antialias: bool = False
    to_float: bool = False
    """Whether uint8 becomes float32, rather than being rounded to uint8 again."""


class EncodedImages(NamedTuple):
    files: list[bytes] | tuple[Array, Array]
    """Their bytes, or the data and the spans of a `Text`."""
    for_core: list[int] | None
    """The rows that the core may decode itself, if not all of them."""
    others: list[int]
    fast_dct: bool
    decode: Callable[[int, int | None], Array]
    """Given a row and how many rows of its pixels are needed, those pixels as H x W x C."""

    def take(self, rows: list[int]) -> EncodedImages:
        def among(chosen: list[int]) -> list[int]:
            return np.flatnonzero(np.isin(rows, chosen)).tolist() if chosen else []

        files = self.files
        return EncodedImages(
            [files[row] for row in rows] if isinstance(files, list) else (files[0], files[1][rows]),
            None if self.for_core is None else among(self.for_core),
            among(self.others),
            self.fast_dct,
            lambda row, needed: self.decode(rows[row], needed),
        )


class LazyImages:
    """One or more images of one type and one number of channels. Their sizes may differ.

    Edits are always applied in this order: crop, resize or pad, crop and flip, arithmetic, layout. An edit that would
    change the result by moving to its place in that order has the earlier ones applied first. An edit may change the
    images that it is called on, and gives the result.
    """

    # The edits so far, other than crops and flips, which the geometries hold.
    _sampling: tuple[str, str, bool, bool] | None = None
    _border: tuple[str, Sequence[float]] | None = None
    _arithmetic: tuple[Operation, ...] = ()
    _cropped = _flipped = _widened = channels_first = False
    indexed = False
    """Whether the values are known to be indices into a palette."""

    def __init__(
        self,
        source: Array | list[Array] | EncodedImages,
        count: int,
        sizes: Numbers,
        channel_axis: tuple[int, ...],
        dtype: np.dtype[Any],
    ) -> None:
        self._source, self._channel_axis, self._source_dtype = source, channel_axis, dtype
        self._geometries = core_image.Geometries(count, sizes)

    @classmethod
    def stacked(cls, pixels: Array) -> LazyImages:
        """Of an array whose first axis is the images."""
        _check(shape := pixels.shape[1:], pixels.dtype)
        if not (pixels.flags.aligned and (pixels.flags.c_contiguous or pixels[0, 0].flags.c_contiguous)):
            pixels = pixels.copy()
        return LazyImages(pixels, len(pixels), shape[:2], shape[2:], pixels.dtype)

    @classmethod
    def single(cls, value: Any) -> LazyImages:
        return cls.stacked(_as_array(value)[np.newaxis])

    @classmethod
    def runs(cls, column: Column | list[Array]) -> list[LazyImages]:
        """A column's images, in runs of one type and one number of channels."""
        if isinstance(column, np.ndarray) and not column.dtype.hasobject and len(column):
            return [cls.stacked(column)]
        if not (values := list(column)):
            return []
        if (sizes := core_image.pixel_sizes(values)) is not None:
            first = np.asarray(values[0])
            return [LazyImages(values, len(values), sizes.reshape(-1, 2), first.shape[2:], first.dtype)]
        arrays = list(map(_as_array, values))
        for pixels in arrays:
            _check(pixels.shape, pixels.dtype)
        groups = itertools.groupby(arrays, lambda pixels: (pixels.dtype, pixels.shape[2:]))
        return [cls.runs([np.require(pixels, requirements=["C", "A"]) for pixels in group])[0] for _, group in groups]

    def __len__(self) -> int:
        return len(self._geometries)

    def copy(self) -> LazyImages:
        """Images that can be edited apart from these."""
        return self._with(self._geometries.copy())

    def take(self, rows: Array) -> LazyImages:
        """Some of the images, whose pixels are not copied."""
        taken, source, chosen = self._with(self._geometries.take(rows)), self._source, rows.tolist()
        taken._source = source.take(chosen) if isinstance(source, EncodedImages) else [source[row] for row in chosen]
        taken._arithmetic = tuple(
            (sign, each[rows] if isinstance(each, np.ndarray) and each.ndim == 2 else each)
            for sign, each in self._arithmetic
        )
        return taken

    def _with(self, geometries: core_image.Geometries) -> LazyImages:
        copied = object.__new__(type(self))
        copied.__dict__.update(self.__dict__, _geometries=geometries)
        return copied

    @property
    def sizes(self) -> Array:
        """The height and the width of each."""
        return self._geometries.sizes().reshape(-1, 2)

    @property
    def size(self) -> tuple[int, int]:
        """The height and the width, where they are known to be the same for all."""
        size = self._geometries.common_size()
        assert size
        return size

    @property
    def channels(self) -> int:
        return self._channel_axis[0] if self._channel_axis else 1

    @property
    def has_channel_axis(self) -> bool:
        return bool(self._channel_axis)

    @property
    def shape(self) -> tuple[int, ...] | None:
        """Of each image, unless they differ."""
        size = self._geometries.common_size()
        return size and self._shape_of(size)

    def _shape_of(self, size: Sequence[int]) -> tuple[int, ...]:
        return (self.channels, *size) if self.channels_first else (*size, *self._channel_axis)

    @property
    def dtype(self) -> np.dtype[Any]:
        if self._arithmetic:
            return UINT8 if self._arithmetic[-1][0] == "#" else FLOAT32
        return FLOAT32 if self._widened else self._source_dtype

    def reusable(self) -> LazyImages:
        """The same images, with any decoding and resizing done. The other edits cost little to repeat."""
        if self._sampling:
            return self._rendered()
        if not isinstance(self._source, EncodedImages):
            return self
        encoded = self.copy()
        encoded._arithmetic, encoded._widened = (), False
        decoded = encoded._rendered()
        decoded._arithmetic, decoded._widened = self._arithmetic, self._widened
        return decoded

    def crop(self, boxes: Numbers) -> LazyImages:
        """A box is the top, left, height and width."""
        return self._crop(self._geometries.crop, boxes)

    def center_crop(self, sizes: Numbers) -> LazyImages:
        return self._crop(self._geometries.center_crop, sizes)

    def random_crop(self, sizes: Numbers, draws: Draws) -> LazyImages:
        """The first two draws choose the top and the left."""
        return self._crop(self._geometries.random_crop, sizes, draws)

    def random_area_crop(
        self, scale: tuple[float, float], ratio: tuple[float, float], tries: int, draws: Draws
    ) -> LazyImages:
        """That of `RandomResizedCrop`. It takes two draws for the place, and two more for each try."""
        return self._crop(self._geometries.random_area_crop, scale, ratio, tries, draws)

    def _crop(self, method: Callable[..., None], *arguments: Any) -> LazyImages:
        try:
            method(*arguments)
        except IndexError as error:
            raise SchemaError(str(error), "Resize or Pad it first") from None
        self._cropped = True
        return self

    def flip(self, vertically: bool, probability: float = 1, draws: Draws = (0,)) -> LazyImages:
        """Those whose first draw is below the probability."""
        self._geometries.flip(vertically, probability, draws)
        self._flipped = True
        return self

    def pad(self, margins: Numbers, fill: Sequence[float], mode: str = "constant") -> LazyImages:
        """Margins are top, bottom, left and right. `fill` has a value for each channel. Modes are those of `np.pad`."""
        if self._sampling or self._border or self._arithmetic or self._widened:
            return self._rendered().pad(margins, fill, mode)
        self._geometries.pad(margins)
        self._border = mode, fill
        return self

    def resize(self, sizes: Numbers, sampling: Sampling) -> LazyImages:
        if self.indexed and sampling.filter != "nearest":
            raise SchemaError(
                f"{sampling.filter} resizing would blend the indices of a palette image",
                Hint('Pass method="nearest" for a mask, or use Decode("RGB") for its colours', "palette"),
            )
        if self._sampling or self._border or self._arithmetic or self._flipped:
            return self._rendered().resize(sizes, sampling)
        self._geometries.resize(sizes)
        self._sampling = *sampling[:3], False
        self._widened |= sampling.to_float
        return self

    def resize_in_float32(self, sizes: Numbers, sampling: Sampling) -> LazyImages:
        """With the roundings of TensorFlow, which works out even the weights in single precision."""
        resized = self.resize(sizes, sampling)
        resized._sampling = *sampling[:3], True
        return resized

    def as_float(self) -> LazyImages:
        if self.dtype == FLOAT32:
            return self
        if self._sampling or self._arithmetic:
            return self.calculate((("*", (1.0,)),))
        self._widened = True
        return self

    def as_bytes(self) -> LazyImages:
        """Floats are truncated, and held within 0 to 255."""
        return self.calculate((("#", (0.0,)),))

    def calculate(self, operations: tuple[Operation, ...]) -> LazyImages:
        for _, constants in operations:
            self.require_channels(constants.shape[-1] if isinstance(constants, np.ndarray) else len(constants))
        self._arithmetic += operations
        return self

    def require_channels(self, values: int) -> None:
        if values != 1 and values != self.channels:
            raise SchemaError(
                f"there are values for {values} channels, but the image has {self.channels}",
                "Give one for each channel, and keep the channels last until this step is done",
            )

    def _rendered(self) -> LazyImages:
        (images,) = LazyImages.runs(self.contiguous())
        images.indexed = self.indexed
        return images

    @property
    def _edited(self) -> bool:
        moved = self._cropped or self._flipped or self._sampling or self._border or self.channels_first
        return bool(moved or self._arithmetic or self._widened)

    def arrays(self) -> list[Array]:
        """The results, which may share memory with the source."""
        source = self._source
        if not self._edited and not isinstance(source, EncodedImages):
            return list(source)
        if not self._edited and isinstance(source, EncodedImages) and len(source.others) == len(self):
            return [source.decode(row, None) for row in source.others]
        return self._new_arrays()

    def contiguous(self) -> Array | list[Array]:
        """The results, in one array unless that would need a copy or they differ. They may be the source."""
        source = self._source
        if self._edited or isinstance(source, EncodedImages):
            if not (shape := self.shape):
                return self._new_arrays(read_soon=True)
            self.render(out := new_array((len(self), *shape), self.dtype), read_soon=True)
            return out
        return list(map(np.ascontiguousarray, source)) if isinstance(source, list) else np.ascontiguousarray(source)

    def _new_arrays(self, *, read_soon: bool = False) -> list[Array]:
        dtype = self.dtype
        sizes = [self.size] if len(self) == 1 else self.sizes.tolist()
        self.render(arrays := [new_array(self._shape_of(size), dtype) for size in sizes], read_soon=read_soon)
        return arrays

    def array(self) -> Array:
        """The result of a single image."""
        (pixels,) = self.arrays()
        return pixels

    def render(self, out: Array | list[Array], *, read_soon: bool = False) -> None:
        """Write the results into an array whose first axis is the images, or into an array for each."""
        source, rounded = self._source, self._source_dtype == UINT8 and not self._widened
        edits = self._sampling, self._border, rounded, self._arithmetic, self.channels_first
        job = core_image.Job(self._geometries, self.channels, *edits, out, read_soon)
        if not isinstance(source, EncodedImages):
            job.from_pixels(source, None)
            return
        declined = (
            job.from_files(source.files, source.for_core, source.fast_dct, inflate) if source.for_core != [] else []
        )
        for row in declined + source.others:
            job.from_pixels([source.decode(row, job.rows_needed(row))], [row])


def rendered(runs: Sequence[LazyImages], out: Array | None = None) -> Array:
    """The results as a column: in `out`, if they have its shape and type, and otherwise in new memory."""
    shape, dtype = (runs[0].shape, runs[0].dtype) if runs else (None, UINT8)
    if shape is None or (len(runs) > 1 and any((run.shape, run.dtype) != (shape, dtype) for run in runs)):
        return object_column(itertools.chain.from_iterable(run._new_arrays() for run in runs))
    if out is None or out.shape[1:] != shape or out.dtype != dtype:
        out = new_array((sum(map(len, runs)), *shape), dtype)
    if len(runs) == 1:
        runs[0].render(out)
        return out
    start = 0
    for run in runs:
        run.render(out[start : (start := start + len(run))])
    return out


def image_sizes(column: Column) -> Array:
    """The height and the width of each decoded image, whatever its type."""
    alike = isinstance(column, np.ndarray) and not column.dtype.hasobject
    shapes = [column.shape[1:]] if alike else [_as_array(value).shape for value in column]  # type: ignore[union-attr]
    for shape in set(shapes):
        _check(shape, UINT8)
    return np.array([shape[:2] for shape in shapes], np.int64).repeat(len(column) if alike else 1, axis=0)


@functools.cache
def _zlib_ng() -> Any:
    from zlib_ng import zlib_ng

    return zlib_ng


def inflate(stream: bytes, size: int) -> bytes:
    """A PNG's filtered rows, for the core. Nothing unless the zlib stream is sound, and ends within about that size."""
    zlib_ng = _zlib_ng()
    inflater = zlib_ng.decompressobj()
    try:
        content = inflater.decompress(stream, size + 1)
    except zlib_ng.error:
        return b""
    return bytes(content) if inflater.eof and not inflater.unused_data else b""


def _as_array(value: Any) -> Array:
    if isinstance(value, bytes):
        raise SchemaError("the image is still encoded", Hint("put fl.image.Decode() before this step", "decode"))
    return np.asarray(value)


def _check(shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if len(shape) not in (2, 3) or 0 in shape:
        raise SchemaError(f"an image is H x W or H x W x C, with at least one pixel; got the shape {shape}")
    if dtype != UINT8 and dtype != FLOAT32:
        raise SchemaError(
            f"an image is uint8 or float32; got {dtype}",
            Hint('To keep its values, put lambda image: image.astype("float32") before this step', "as_float"),
            DECODE_8_BITS,
        )
