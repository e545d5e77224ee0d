"""`tf.nn`."""

from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from
from feedline.compat.tensorflow._image.windows import depthwise_conv2d as depthwise_conv2d
from feedline.compat.tensorflow._ops.counting import top_k as top_k
from feedline.compat.tensorflow._ops.math_functions import elu as elu
from feedline.compat.tensorflow._ops.math_functions import gelu as gelu
from feedline.compat.tensorflow._ops.math_functions import leaky_relu as leaky_relu
from feedline.compat.tensorflow._ops.math_functions import relu as relu
from feedline.compat.tensorflow._ops.math_functions import relu6 as relu6
from feedline.compat.tensorflow._ops.math_functions import sigmoid as sigmoid
from feedline.compat.tensorflow._ops.math_functions import silu as silu
from feedline.compat.tensorflow._ops.math_functions import softplus as softplus
from feedline.compat.tensorflow._ops.math_functions import softsign as softsign
from feedline.compat.tensorflow._ops.math_functions import tanh as tanh
from feedline.compat.tensorflow._ops.reductions import l2_normalize as l2_normalize
from feedline.compat.tensorflow._ops.reductions import log_softmax as log_softmax
from feedline.compat.tensorflow._ops.reductions import moments as moments
from feedline.compat.tensorflow._ops.reductions import softmax as softmax

swish = silu
__getattr__ = _missing_from("tf.nn")
