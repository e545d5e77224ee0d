"""`tf.compat`."""

import importlib
import sys
from typing import Any

from feedline.compat.tensorflow._graph.failures import missing_from
from feedline.compat.tensorflow._ops.files import as_bytes, as_str_any, as_text, path_to_str

__all__ = ["as_bytes", "as_str", "as_str_any", "as_text", "path_to_str"]
as_str = as_text


def __getattr__(name: str) -> Any:
    # The 1.x names load on first use, as they are built from the finished 2.x ones.
    if name == "v1":
        return importlib.import_module(f"{__name__}.v1")
    return missing_from("tf.compat")(name)


v2 = sys.modules[f"{__name__}.v2"] = sys.modules[__name__.rpartition(".")[0]]
