"""`tf.debugging`."""

from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from
from feedline.compat.tensorflow._ops.checks import *  # noqa: F403
from feedline.compat.tensorflow._ops.checks import assert_that as _assert_that

Assert = _assert_that
__getattr__ = _missing_from("tf.debugging")
