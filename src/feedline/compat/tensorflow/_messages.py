"""TensorFlow's protobuf messages. They live in a pool of their own, so that they cannot clash with the real ones."""

from __future__ import annotations

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto

# The number and type of each field. [T] is a repeated field, and {T} a map from strings.
_LAYOUTS: dict[str, dict[str, tuple[int, Any]]] = {
    "BytesList": {"value": (1, ["bytes"])},
    "FloatList": {"value": (1, ["float"])},
    "Int64List": {"value": (1, ["int64"])},
    "Feature": {"bytes_list": (1, "BytesList"), "float_list": (2, "FloatList"), "int64_list": (3, "Int64List")},
    "Features": {"feature": (1, {"Feature"})},
    "FeatureList": {"feature": (1, ["Feature"])},
    "FeatureLists": {"feature_list": (1, {"FeatureList"})},
    "Example": {"features": (1, "Features")},
    "SequenceExample": {"context": (1, "Features"), "feature_lists": (2, "FeatureLists")},
    "Dim": {"size": (1, "int64")},
    "TensorShapeProto": {"dim": (2, ["Dim"]), "unknown_rank": (3, "bool")},
    "TensorProto": {
        "dtype": (1, "int32"),
        "tensor_shape": (2, "TensorShapeProto"),
        "tensor_content": (4, "bytes"),
        "float_val": (5, ["float"]),
        "double_val": (6, ["double"]),
        "int_val": (7, ["int32"]),
        "string_val": (8, ["bytes"]),
        "scomplex_val": (9, ["float"]),
        "int64_val": (10, ["int64"]),
        "bool_val": (11, ["bool"]),
        "dcomplex_val": (12, ["double"]),
        "half_val": (13, ["int32"]),
        "uint32_val": (16, ["uint32"]),
        "uint64_val": (17, ["uint64"]),
    },
}


def _add_field(message: Any, name: str, number: int, kind: Any) -> None:
    label = _Field.LABEL_OPTIONAL if isinstance(kind, str) else _Field.LABEL_REPEATED
    field = message.field.add(name=name, number=number, label=label)
    item = kind if isinstance(kind, str) else next(iter(kind))
    if isinstance(kind, set):
        entry = message.nested_type.add(name=name.title().replace("_", "") + "Entry", options={"map_entry": True})
        _add_field(entry, "key", 1, "string")
        _add_field(entry, "value", 2, item)
        item = f"{message.name}.{entry.name}"
    if item.islower():
        field.type = _Field.Type.Value(f"TYPE_{item.upper()}")
    else:
        field.type, field.type_name = _Field.TYPE_MESSAGE, f".tensorflow.{item}"
    if message.name == "Feature":
        field.oneof_index = 0


def _classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="feedline/messages.proto", package="tensorflow", syntax="proto3")
    for name, fields in _LAYOUTS.items():
        message = file.message_type.add(name=name, oneof_decl=[{"name": "kind"}] if name == "Feature" else [])
        for field, (number, kind) in fields.items():
            _add_field(message, field, number, kind)
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    found = {
        name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"tensorflow.{name}")) for name in _LAYOUTS
    }
    for each in found.values():
        each.__module__ = __name__  # Where pickle looks for it.
    return found


globals().update(CLASSES := _classes())
