"""PNG files made chunk by chunk."""

import zlib

SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
"""How many samples a pixel has, by colour type."""


def png_of(chunks):
    """Each chunk is its type and then its data."""
    framed = (max(len(each) - 4, 0).to_bytes(4, "big") + each + zlib.crc32(each).to_bytes(4, "big") for each in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
