"""The variable-length integers of protobuf and Snappy, for telling what some bytes are."""

VARINT = rb"[\x80-\xff]{0,9}[\0-\x7f]"
"""A regular expression for one."""


def varint_value(data: bytes) -> int:
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(data))
