"""`tf.keras.utils`."""

from feedline.compat.tensorflow.keras import _aliases
from feedline.compat.tensorflow.keras._folders import audio_dataset_from_directory as audio_dataset_from_directory
from feedline.compat.tensorflow.keras._folders import image_dataset_from_directory as image_dataset_from_directory
from feedline.compat.tensorflow.keras._folders import text_dataset_from_directory as text_dataset_from_directory
from feedline.compat.tensorflow.keras._timeseries import timeseries_dataset_from_array as timeseries_dataset_from_array

__path__: list[str] = []
__getattr__ = _aliases.names_of(__name__)
