"""`tf.train`: the messages that records are made of. Protobuf loads when one is first used."""

from typing import Any as _Any

from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from

__all__ = [
    "BytesList", "Example", "Feature", "FeatureList", "FeatureLists", "Features", "FloatList", "Int64List",
    "SequenceExample",
]  # fmt: skip


def __getattr__(name: str) -> _Any:
    if name not in __all__:
        return _missing_from("tf.train")(name)
    from feedline.compat.tensorflow._messages import CLASSES

    return globals().setdefault(name, CLASSES[name])
