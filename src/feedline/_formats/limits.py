"""The most that readers take, and so the most that writers make. docs/limits.md explains each."""

LARGEST_RECORD = 1 << 30


def amount(size: int) -> str:
    """A limit in bytes, as people say it."""
    return f"{size >> 30} GiB" if size >> 30 else f"{size >> 20} MiB"
