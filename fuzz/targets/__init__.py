"""A target has `seeds()`, and one or both of `check_core(data)` and `check_api(data)`, which raise on a finding.

The first calls the core on every input. The second goes through the public API, which is slower: beside a first, it
gets one input in `API_EVERY`. A target may also have `mutate(data, seed)`, for changes that suit its format.
"""

_EXAMPLES = [f"_formats.tfrecord.{name}" for name in ("decode", "raw_features", "coercion")]
_MINDRECORD = [f"_formats.mindrecord.{name}" for name in ("header", "scanner", "decode", "source", "index")]

WATCHED = {
    "framing": ["_io.read_buffer", *(f"_formats.tfrecord.{name}" for name in ("scanner", "damage", "source"))],
    "deflate": [],
    "tar": ["_io.read_buffer", *(f"_formats.webdataset.{name}" for name in ("scanner", "decode", "source"))],
    "example": _EXAMPLES,
    "example_columns": _EXAMPLES,
    "text": [],
    "json_lines": [],
    "sequence_example": _EXAMPLES,
    "mindrecord_header": _MINDRECORD,
    "mindrecord_pages": _MINDRECORD,
    "mindrecord_rows": [],
    "padding": [],
    "positions": [],
    "resize": [],
    "color": [],
    "augment": [],
    "float_images": [],
    "png": [],
    "expr": [],
    "jpeg": ["image._jpeg", "image._header"],
    "csv": [f"_formats.csv.{name}" for name in ("scanner", "header", "cells", "source")],
}
"""The targets, and the Python modules whose coverage guides each. All of the core's does."""
