"""`tf.signal`."""

from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from
from feedline.compat.tensorflow._ops.signal import frame as frame
from feedline.compat.tensorflow._ops.signal import hamming_window as hamming_window
from feedline.compat.tensorflow._ops.signal import hann_window as hann_window
from feedline.compat.tensorflow._ops.signal import linear_to_mel_weight_matrix as linear_to_mel_weight_matrix
from feedline.compat.tensorflow._ops.signal import rfft as rfft
from feedline.compat.tensorflow._ops.signal import stft as stft

__getattr__ = _missing_from("tf.signal")
