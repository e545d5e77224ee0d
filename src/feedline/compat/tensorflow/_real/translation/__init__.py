"""From the operations that real TensorFlow has recorded or traced to those of the layer."""

from feedline.compat.tensorflow._real.translation.datasets import translated as translated
from feedline.compat.tensorflow._real.translation.failures import Untranslatable as Untranslatable
