"""`tf.audio`: WAV files of 16-bit samples."""

from __future__ import annotations

import io
import wave
from typing import Any, NamedTuple

import numpy as np

from feedline._internal import Array, new_array
from feedline.compat.tensorflow._graph.dtypes import float32, int32, string
from feedline.compat.tensorflow._graph.failures import missing_from
from feedline.compat.tensorflow._graph.op_registry import convert, op
from feedline.compat.tensorflow._graph.tensor import Static, Tensor
from feedline.compat.tensorflow._graph.values import Rows

__all__ = ["decode_wav", "encode_wav"]
__getattr__ = missing_from("tf.audio")

_FULL_SCALE = 1 << 15


class DecodeWav(NamedTuple):
    audio: Tensor
    sample_rate: Tensor


def _decode_block(contents: Rows, *, dims: tuple[int | None, int | None]) -> tuple[Rows, Rows] | None:
    """Each clip is freed before the next is made, as a block's worth of them would take fresh pages."""
    if dims[0] is None or dims[1] is None:
        return None
    audio, rates = new_array((len(contents.data), dims[0], dims[1]), float32.numpy), np.empty(len(contents.data), "i4")
    for row in range(len(audio)):
        audio[row], rates[row] = _decode_wav.kernel(contents.data[row, ...], dims=dims)
    return Rows(audio), Rows(rates)


@op(lambda contents, *, dims: (Static(float32, dims), Static(int32, ())), _decode_block)
def _decode_wav(contents: Array, *, dims: tuple[int | None, int | None]) -> tuple[Array, Array]:
    with wave.open(io.BytesIO(contents.item())) as file:
        channels, width, rate, count = file.getparams()[:4]
        data = file.readframes(count)
    if width != 2:
        raise ValueError(f"only WAV files of 16-bit samples can be decoded; this one has {8 * width} bits")
    if len(data) < count * channels * width:
        raise ValueError(f"the WAV file is cut short: it should hold {count} samples")
    samples = np.frombuffer(data, np.int16).reshape(count, channels)[: dims[0]]
    # Missing channels repeat the last one, and missing samples are silence.
    audio = np.zeros((dims[0] or count, dims[1] or channels), np.float32)
    audio[: len(samples), :channels] = samples[:, : dims[1]]
    audio[: len(samples), channels:] = samples[:, -1:]
    audio *= 1 / _FULL_SCALE
    return audio, np.array(rate, np.int32)


def decode_wav(contents: Any, desired_channels: int = -1, desired_samples: int = -1, name: Any = None) -> DecodeWav:
    """Floats from -1 to 1, of shape [samples, channels], and the sample rate."""
    dims = tuple(None if size == -1 else size for size in (desired_samples, desired_channels))
    if any(size is not None and size < 1 for size in dims):
        raise ValueError("desired_channels and desired_samples must be greater than zero, or -1")
    return DecodeWav(*_decode_wav(convert(contents, string), dims=dims))


@op(lambda audio, rate: Static(string, ()))
def _encode_wav(audio: Array, rate: Array) -> bytes:
    if audio.ndim != 2:
        raise ValueError(f"audio must have the shape [samples, channels]; got {list(audio.shape)}")
    scaled = audio.astype(np.float64) * _FULL_SCALE
    rounded = np.trunc(scaled + np.copysign(0.5, scaled)).clip(-_FULL_SCALE, _FULL_SCALE - 1)
    with wave.open(encoded := io.BytesIO(), "wb") as file:
        file.setparams((audio.shape[1], 2, int(rate), len(audio), "NONE", ""))
        file.writeframes(rounded.astype(np.int16).tobytes())
    return encoded.getvalue()


def encode_wav(audio: Any, sample_rate: Any, name: Any = None) -> Any:
    return _encode_wav(convert(audio, float32), convert(sample_rate, int32))
