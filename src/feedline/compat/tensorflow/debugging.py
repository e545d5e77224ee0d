"""`tf.debugging`."""

from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from
from feedline.compat.tensorflow._ops.checks import assert_all_finite as assert_all_finite
from feedline.compat.tensorflow._ops.checks import assert_equal as assert_equal
from feedline.compat.tensorflow._ops.checks import assert_greater as assert_greater
from feedline.compat.tensorflow._ops.checks import assert_greater_equal as assert_greater_equal
from feedline.compat.tensorflow._ops.checks import assert_integer as assert_integer
from feedline.compat.tensorflow._ops.checks import assert_less as assert_less
from feedline.compat.tensorflow._ops.checks import assert_less_equal as assert_less_equal
from feedline.compat.tensorflow._ops.checks import assert_near as assert_near
from feedline.compat.tensorflow._ops.checks import assert_negative as assert_negative
from feedline.compat.tensorflow._ops.checks import assert_non_negative as assert_non_negative
from feedline.compat.tensorflow._ops.checks import assert_non_positive as assert_non_positive
from feedline.compat.tensorflow._ops.checks import assert_none_equal as assert_none_equal
from feedline.compat.tensorflow._ops.checks import assert_positive as assert_positive
from feedline.compat.tensorflow._ops.checks import assert_rank as assert_rank
from feedline.compat.tensorflow._ops.checks import assert_rank_at_least as assert_rank_at_least
from feedline.compat.tensorflow._ops.checks import assert_scalar as assert_scalar
from feedline.compat.tensorflow._ops.checks import assert_that as _assert_that
from feedline.compat.tensorflow._ops.checks import assert_type as assert_type
from feedline.compat.tensorflow._ops.checks import check_numerics as check_numerics

Assert = _assert_that
__getattr__ = _missing_from("tf.debugging")
