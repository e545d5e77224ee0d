"""`tf.compat`."""

import sys

from feedline.compat.tensorflow._graph.failures import missing_from
from feedline.compat.tensorflow._ops.files import as_bytes, as_str_any, as_text, path_to_str

__all__ = ["as_bytes", "as_str", "as_str_any", "as_text", "path_to_str"]
as_str = as_text
# The 1.x names load on first use, as they are built from the finished 2.x ones.
__getattr__ = missing_from("tf.compat", f"{__name__}.v1")

v2 = sys.modules[f"{__name__}.v2"] = sys.modules[__name__.rpartition(".")[0]]
