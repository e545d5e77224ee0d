"""What a file system's own numbers can be trusted for."""

from __future__ import annotations

import functools
import os

# These may number a file anew on each mount, and whenever the kernel has forgotten it.
_RENUMBERING = ("fuse", "virtiofs", "cifs", "smb", "9p", "vboxsf", "vfat", "exfat")


@functools.cache
def keeps_inodes(device: int) -> bool:
    """Whether a file on this device has the same inode number for as long as it exists. False where none can say."""
    number = f"{os.major(device)}:{os.minor(device)}"
    try:
        with open("/proc/self/mountinfo", errors="replace") as table:
            kinds = [line.partition(" - ")[2] for line in table if line.split()[2] == number]
    except OSError:
        return False
    return not any(kind.startswith(_RENUMBERING) for kind in kinds)
