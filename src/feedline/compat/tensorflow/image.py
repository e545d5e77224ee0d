"""`tf.image`."""

from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from
from feedline.compat.tensorflow._image.resizing import ResizeMethod as ResizeMethod
from feedline.compat.tensorflow._image.resizing import resize as resize

__getattr__ = _missing_from("tf.image")
