"""`tf.image`."""

from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from
from feedline.compat.tensorflow._image.augmenting import *  # noqa: F403
from feedline.compat.tensorflow._image.codecs import *  # noqa: F403
from feedline.compat.tensorflow._image.codecs import adjust_jpeg_quality as adjust_jpeg_quality
from feedline.compat.tensorflow._image.color import *  # noqa: F403
from feedline.compat.tensorflow._image.geometry import *  # noqa: F403
from feedline.compat.tensorflow._image.resizing import ResizeMethod as ResizeMethod
from feedline.compat.tensorflow._image.resizing import resize as resize
from feedline.compat.tensorflow._image.windows import extract_patches as extract_patches

__getattr__ = _missing_from("tf.image")
