"""`tf.audio`."""

from feedline.compat.tensorflow._graph.failures import missing_from
from feedline.compat.tensorflow._ops.wav import decode_wav, encode_wav

__all__ = ["decode_wav", "encode_wav"]
__getattr__ = missing_from("tf.audio")
