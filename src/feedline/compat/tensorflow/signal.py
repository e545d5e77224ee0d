"""`tf.signal`: spectrograms of sound."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline._internal import Array, new_array
from feedline.compat.tensorflow._graph.dtypes import as_dtype, float32
from feedline.compat.tensorflow._graph.failures import Unsupported, missing_from
from feedline.compat.tensorflow._graph.op_registry import convert
from feedline.compat.tensorflow._graph.tensor import Static, Tensor
from feedline.compat.tensorflow._ops.arithmetic import FLOAT, operands
from feedline.compat.tensorflow._ops.array_utils import batched_axis, batched_op
from feedline.compat.tensorflow._ops.shaping import shape

__all__ = ["frame", "hamming_window", "hann_window", "linear_to_mel_weight_matrix", "rfft", "stft"]
__getattr__ = missing_from("tf.signal")

_PIECE_VALUES = 16 << 10


def _frame_count(size: int, length: int, step: int, pad_end: bool) -> int:
    return -(-size // step) if pad_end else max(0, (size - length) // step + 1)


def _infer_frames(x: Static, *, length: int, step: int, pad_end: bool, fill: Any) -> Static:
    if not x.dims:
        return Static(x.dtype, None)
    count = None if x.dims[-1] is None else _frame_count(x.dims[-1], length, step, pad_end)
    return Static(x.dtype, (*x.dims[:-1], count, length))


@batched_op(_infer_frames)
def _signal_frames(x: Array, *, length: int, step: int, pad_end: bool, fill: Any) -> Array:
    axis, count = batched_axis(-1, x), _frame_count(x.shape[-1], length, step, pad_end)
    if pad_end or x.shape[-1] < length:
        x = np.concatenate([x, np.full((*x.shape[:-1], length), fill, x.dtype)], axis)
    return np.lib.stride_tricks.sliding_window_view(x, length, axis=-1)[..., ::step, :][..., :count, :]


def _infer_spectrum(x: Static, *, length: int) -> Static:
    return Static(as_dtype(f"complex{16 * x.dtype.size}"), x.dims and (*x.dims[:-1], length // 2 + 1))


@batched_op(_infer_spectrum)
def _signal_spectrum(x: Array, *, length: int) -> Array:
    kept = min(x.shape[batched_axis(-1, x)], length)
    lines = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    out = new_array((len(lines), length // 2 + 1), np.dtype(f"c{2 * x.itemsize}"))
    # NumPy transforms several lines at once only if they need no padding, and keeps to float32 only if it scales.
    padded = np.zeros((min(len(lines), _PIECE_VALUES // max(length, 1)) + 1, length), x.dtype)
    for start in range(0, len(lines), len(padded)):
        room = out[start : start + len(padded)]
        padded[: len(room), :kept] = lines[start : start + len(room), :kept]
        np.multiply(np.fft.rfft(padded[: len(room)], norm="forward"), length, out=room, casting="same_kind")
    return out.reshape(*x.shape[:-1], out.shape[1])


def frame(
    signal: Any,
    frame_length: Any,
    frame_step: Any,
    pad_end: bool = False,
    pad_value: Any = 0,
    axis: int = -1,
    name: str | None = None,
) -> Any:
    signal = convert(signal)
    if axis not in (-1, (signal.ndim or 0) - 1):
        raise Unsupported("tf.signal.frame works only along the last axis")
    return _signal_frames(signal, length=int(frame_length), step=int(frame_step), pad_end=pad_end, fill=pad_value)


def _cosine_window(level: float) -> Callable[..., Tensor]:
    def window(window_length: Any, periodic: bool = True, dtype: Any = float32, name: str | None = None) -> Tensor:
        length = int(window_length)
        period = length - 1 + (periodic and length % 2 == 0)
        values = level - (1 - level) * np.cos(2 * np.pi * np.arange(length) / period) if length > 1 else np.ones(1)
        return convert(values, dtype)

    return window


hann_window, hamming_window = _cosine_window(0.5), _cosine_window(0.54)


def rfft(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Any:
    [x] = operands("rfft", input_tensor, kinds=FLOAT)
    return _signal_spectrum(x, length=int(shape(x)[-1] if fft_length is None else fft_length[0]))


def stft(
    signals: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Any = hann_window,
    pad_end: bool = False,
    name: str | None = None,
) -> Any:
    frames = frame(signals, frame_length, frame_step, pad_end)
    if window_fn is not None:
        frames *= window_fn(frame_length, dtype=frames.dtype)
    return rfft(frames, [1 << (int(frame_length) - 1).bit_length() if fft_length is None else fft_length])


def linear_to_mel_weight_matrix(
    num_mel_bins: Any = 20,
    num_spectrogram_bins: Any = 129,
    sample_rate: Any = 8000,
    lower_edge_hertz: float = 125.0,
    upper_edge_hertz: float = 3800.0,
    dtype: Any = float32,
    name: str | None = None,
) -> Tensor:
    """Triangular filters, evenly spaced on the mel scale."""
    if not 0 <= lower_edge_hertz < upper_edge_hertz <= float(sample_rate) / 2:
        raise ValueError("the edges must rise, and lie between 0 and half the sample rate")
    bins = np.log1p(np.linspace(0, float(sample_rate) / 2, int(num_spectrogram_bins)) / 700)
    edges, width = np.linspace(
        np.log1p(lower_edge_hertz / 700), np.log1p(upper_edge_hertz / 700), int(num_mel_bins) + 2, retstep=True
    )
    return convert(np.maximum(0, 1 - np.abs(bins[:, None] - edges[1:-1]) / width), dtype)
