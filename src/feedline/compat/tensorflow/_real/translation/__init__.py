"""From the operations that real TensorFlow has recorded or traced to those of the layer."""

from feedline.compat.tensorflow._real.translation.failures import Untranslatable as Untranslatable
from feedline.compat.tensorflow._real.translation.stages import counts_calls as counts_calls
from feedline.compat.tensorflow._real.translation.stages import difference as difference
from feedline.compat.tensorflow._real.translation.stages import translated as translated
