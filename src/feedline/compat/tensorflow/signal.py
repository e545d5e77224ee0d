"""`tf.signal`."""

from feedline.compat.tensorflow._graph.failures import missing_from
from feedline.compat.tensorflow._ops.signal import (
    frame,
    hamming_window,
    hann_window,
    linear_to_mel_weight_matrix,
    rfft,
    stft,
)

__all__ = ["frame", "hamming_window", "hann_window", "linear_to_mel_weight_matrix", "rfft", "stft"]
__getattr__ = missing_from("tf.signal")
