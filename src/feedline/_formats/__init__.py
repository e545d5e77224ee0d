"""Bytes to blocks and back. Nothing here knows of plans or starts a thread."""
