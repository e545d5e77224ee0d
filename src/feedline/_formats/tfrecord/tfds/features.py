"""features.json, in each form that TensorFlow Datasets has written, as a flat list of columns."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from feedline._columns.schema import NUMBER_TYPES, Field, Shape, type_string

# By class in the old form, and by the name of the content's key in the new one.
_KINDS = {
    **dict.fromkeys(["FeaturesDict", "features_dict"], "dict"),
    **dict.fromkeys(["Sequence", "Dataset", "sequence"], "sequence"),
    **dict.fromkeys(["Tensor", "Scalar", "TensorFeature", "tensor"], "tensor"),
    **dict.fromkeys(["ClassLabel", "class_label"], "label"),
    **dict.fromkeys(["Image", "LabeledImage", "ImageFeature", "image"], "image"),
    **dict.fromkeys(["Video", "VideoFeature", "video"], "video"),
    **dict.fromkeys(["Audio", "AudioFeature", "audio"], "audio"),
    **dict.fromkeys(["BBoxFeature", "BoundingBoxFeature", "bounding_box"], "box"),
    **dict.fromkeys(["Text", "TextFeature", "text"], "text"),
    **dict.fromkeys(["Translation", "TranslationVariableLanguages", "TranslationFeature", "translation"], "languages"),
}
_STRING_TYPES = ("string", "str", "object", "bytes")


@dataclass(frozen=True)
class Feature:
    """One column: a feature that holds no others."""

    path: tuple[str, ...]
    lengths: Shape
    """That of each Sequence around it, from the outermost."""
    type: str = "bytes"
    shape: Shape = ()
    """Of one element of those sequences."""
    encoding: str = "none"
    optional: bool = False
    class_count: int | None = None
    """For a feature that may have a labels file. It is 0 if the number is not stated."""
    unreadable: str = ""
    """Why it cannot be read, if it cannot. The other columns still can."""

    @property
    def name(self) -> str:
        return "/".join(self.path)

    @property
    def labels_file(self) -> str:
        return "-".join(part.replace("/", ".") for part in self.path) + ".labels.txt"

    @property
    def field(self) -> Field:
        """NumPy has no bfloat16, and float32 holds each of its values."""
        return Field(type_string(self.type.replace("bfloat16", "float32"), self.lengths + self.shape))


def parse_features(description: Any) -> dict[str, Feature]:
    """Sorted by name, as the file's own order is arbitrary. A malformed description raises one of Python's errors."""
    features = sorted(_walk(description, Feature((), ())), key=lambda feature: feature.name)
    if not features or not all(feature.path for feature in features):
        raise ValueError("it names no features")
    return {feature.name: feature for feature in features}


def snake_case(content: Mapping[str, Any]) -> dict[str, Any]:
    """The JSON form of a protocol buffer may spell its keys either way."""
    return {re.sub("[A-Z]", r"_\g<0>", key).lower(): value for key, value in content.items()}


def _unwrap(description: Mapping[str, Any]) -> tuple[str, str | None, Any, bool]:
    """A feature's class, its kind if that is known, its content, and whether that is a protocol buffer."""
    if "type" in description:
        name, content = description["type"].rpartition(".")[2], description["content"]
        message = (description.get("proto_cls") or "").rpartition(".")[2]
        content = json.loads(content) if isinstance(content, str) else content
        return name, _KINDS.get(message or name), content, bool(message)
    keys = snake_case(description)
    name = keys["python_class_name"].rpartition(".")[2]
    if "json_feature" in keys:
        return name, _KINDS.get(name), json.loads(keys["json_feature"]["json"]), False
    key = next((key for key in keys if key in _KINDS), "")
    return name, _KINDS.get(key), keys.get(key, {}), True


def _walk(description: Mapping[str, Any], at: Feature) -> Iterator[Feature]:
    name, kind, content, is_message = _unwrap(description)
    if kind is None:
        yield replace(at, unreadable=f"it is of the class {name}, whose stored form only its own code knows")
        return
    if kind == "dict":
        for key, child in (content.get("features", {}) if is_message else content).items():
            yield from _walk(child, replace(at, path=(*at.path, key)))
        return
    content = snake_case(content)
    match kind:
        case "sequence":
            length = _axis(content.get("length")) or None
            yield from _walk(content["feature"], replace(at, lengths=(*at.lengths, length)))
        case "languages" if name == "TranslationVariableLanguages" or content.get("variable_languages_per_example"):
            for key in "language", "translation":
                yield Feature((*at.path, key), (*at.lengths, None), "str")
        case "languages":
            yield from (_text(replace(at, path=(*at.path, key)), content) for key in content["languages"])
        case "text":
            yield _text(at, content)
        case "label":
            yield replace(at, type="int64", class_count=int(content.get("num_classes") or 0))
        case "box":
            yield replace(at, type="float32", shape=(4,))
        case "video":
            yield replace(at, lengths=(*at.lengths, (_shape(content) or (None,))[0]))
        case "image":
            yield replace(at, class_count=0 if name == "LabeledImage" else None)
        case "audio" if content.get("lazy_decode"):
            yield at
        case _:
            yield _tensor(at, content)


def _text(at: Feature, content: Mapping[str, Any]) -> Feature:
    if content.get("use_encoder"):
        return _checked(replace(at, type="int64", shape=(None,)))
    # The file does not record `Text(optional=True)`, so any may be.
    return replace(at, type="str", optional=True)


def _tensor(at: Feature, content: Mapping[str, Any]) -> Feature:
    type, encoding = content["dtype"], (content.get("encoding") or "none").lower()
    type = "bytes" if type in _STRING_TYPES else type
    if type not in (*NUMBER_TYPES, "bfloat16", "bytes"):
        return replace(at, unreadable=f"its values are {type!r:.40}, which no column can hold")
    if encoding not in ("none", "bytes", "zlib") or (type == "bytes" and encoding != "none"):
        return replace(at, unreadable=f"its encoding is {encoding!r:.40}, which is not known for {type}")
    optional = bool(content.get("optional"))
    return _checked(replace(at, type=type, shape=_shape(content), encoding=encoding, optional=optional))


def _checked(feature: Feature) -> Feature:
    unknown = (feature.lengths + feature.shape).count(None)
    if feature.encoding == "none" and None in feature.shape and (unknown > 1 or len(feature.lengths) > 1):
        return replace(feature, unreadable="several of its axes vary, and their sizes were not stored")
    return feature


def _shape(content: Mapping[str, Any]) -> Shape:
    shape = content.get("shape") or ()
    return tuple(map(_axis, shape.get("dimensions", ()) if isinstance(shape, dict) else shape))


def _axis(size: str | int | None) -> int | None:
    return None if size is None or int(size) < 0 else int(size)
