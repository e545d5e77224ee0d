"""An independent answer for Example tests: protobuf's own classes, and wire bytes made by hand."""

import struct

import google_crc32c
import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto


def _classes():
    file = descriptor_pb2.FileDescriptorProto(name="messages.proto", package="t", syntax="proto3")

    def add(message, name, kind, repeated=False, **more):
        typed = {"type": _Field.TYPE_MESSAGE, "type_name": f".t.{kind}"} if isinstance(kind, str) else {"type": kind}
        label = _Field.LABEL_REPEATED if repeated else _Field.LABEL_OPTIONAL
        message.field.add(name=name, number=len(message.field) + 1, label=label, **typed, **more)

    feature = file.message_type.add(name="Feature")
    feature.oneof_decl.add(name="kind")
    for name, kind in [("Bytes", _Field.TYPE_BYTES), ("Float", _Field.TYPE_FLOAT), ("Int64", _Field.TYPE_INT64)]:
        add(file.message_type.add(name=f"{name}List"), "value", kind, repeated=True)
        add(feature, f"{name.lower()}_list", f"{name}List", oneof_index=0)
    add(file.message_type.add(name="FeatureList"), "feature", "Feature", repeated=True)
    for name, value in [("feature", "Feature"), ("feature_list", "FeatureList")]:
        holder = file.message_type.add(name=f"{value}s")
        entry = holder.nested_type.add(name=f"{value}Entry", options={"map_entry": True})
        add(entry, "key", _Field.TYPE_STRING)
        add(entry, "value", value)
        add(holder, name, f"{value}s.{value}Entry", repeated=True)
    add(file.message_type.add(name="Example"), "features", "Features")
    sequence = file.message_type.add(name="SequenceExample")
    add(sequence, "context", "Features")
    add(sequence, "feature_lists", "FeatureLists")
    types = descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString()).message_types_by_name
    return {name: message_factory.GetMessageClass(message) for name, message in types.items()}


# All are kept, as protobuf before 4.25 crashes once the class of a nested message has been collected.
_CLASSES = _classes()
Example, SequenceExample = _CLASSES["Example"], _CLASSES["SequenceExample"]


def parsed(payload, sequence=False):
    """The row that protobuf finds in a payload."""
    if not sequence:
        return {key: _array(value) for key, value in Example.FromString(payload).features.feature.items()}
    message = SequenceExample.FromString(payload)
    row = {key: _array(value) for key, value in message.context.feature.items()}
    for key, steps in message.feature_lists.feature_list.items():
        row[f"feature_lists/{key}" if key in row else key] = [_array(step) for step in steps.feature]
    return row


def _array(feature):
    kind = feature.WhichOneof("kind")
    dtype = {"bytes_list": object, "float_list": np.float32, "int64_list": np.int64, None: np.float64}[kind]
    return np.array(list(getattr(feature, kind).value) if kind else [], dtype)


def plain(value):
    """A form that compares equal only if types, shapes and values do."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.name, value.shape, repr(value.tolist())
    return value


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, *parts):
    content = b"".join(parts)
    return varint(number << 3 | 2) + varint(len(content)) + content


def ints(*values):
    return field(3, field(1, *map(varint, values)) if values else b"")


def floats(*values):
    return field(2, field(1, struct.pack(f"<{len(values)}f", *values)) if values else b"")


def texts(*values):
    return field(1, *(field(1, value) for value in values))


def entry(key, value):
    return field(1, field(1, key.encode()), field(2, value))


def example(**features):
    return field(1, *(entry(key, value) for key, value in features.items()))


def feature_lists(**lists):
    return field(2, *(entry(key, b"".join(field(1, step) for step in steps)) for key, steps in lists.items()))


def save(folder, payloads):
    """Write payloads as a TFRecord file."""

    def checksum(data):
        crc = google_crc32c.value(data)
        return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    path = folder / "rows.tfrecord"
    lengths = [struct.pack("<Q", len(payload)) for payload in payloads]
    path.write_bytes(b"".join(n + checksum(n) + payload + checksum(payload) for n, payload in zip(lengths, payloads)))
    return path


def load(path):
    """The payloads of a TFRecord file."""
    with open(path, "rb") as file:
        headers = iter(lambda: file.read(12), b"")
        return [file.read(int.from_bytes(header[:8], "little") + 4)[:-4] for header in headers]
