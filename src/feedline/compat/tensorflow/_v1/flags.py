"""`tf.flags` and `tf.app`, which are Abseil's in TensorFlow too."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

from feedline.compat.tensorflow._graph.failures import Unsupported
from feedline.compat.tensorflow._v1.names import found, namespace


@functools.cache
def flags() -> Any:
    import wrapt

    try:
        abseil = importlib.import_module("absl.flags")
    except ImportError:
        raise Unsupported("tf.flags needs Abseil: pip install absl-py") from None

    class ParsedOnUse(wrapt.CallableObjectProxy):  # type: ignore[type-arg]
        def __getattr__(self, name: str) -> Any:
            if name in abseil.FLAGS and not abseil.FLAGS.is_parsed():
                abseil.FLAGS(sys.argv, known_only=True)
            return getattr(abseil.FLAGS, name)

    return namespace("flags", abseil, FLAGS=ParsedOnUse(abseil.FLAGS))


def run(main: Callable[[list[str]], Any] | None = None, argv: list[str] | None = None) -> None:
    argv = argv or sys.argv
    if "absl.flags" in sys.modules:
        argv = flags().FLAGS(argv, known_only=True)
    sys.exit((main or sys.modules["__main__"].main)(argv))


app = namespace("app", run=run)
app.__getattr__ = lambda name: flags() if name == "flags" else found(f"app.{name}", ())
