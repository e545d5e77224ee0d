def find_block(data: bytes | memoryview, start: int, stop: int, /) -> int:
    """The first bit in a range at which a stored or dynamic deflate block may start, or else the range's end."""

def checksums(data: bytes | memoryview, granule: int, /) -> bytes:
    """The CRC32C of each granule, in four bytes."""
