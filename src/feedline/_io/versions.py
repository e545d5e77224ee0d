"""What tells, without reading a file, that it has changed."""

from __future__ import annotations

import functools
import os
from typing import NamedTuple

from feedline.errors import FeedlineError, NoFilesError

# These file systems may number a file anew on each mount, and whenever the kernel has forgotten it.
_RENUMBERING = ("fuse", "virtiofs", "cifs", "smb", "9p", "vboxsf", "vfat", "exfat")


class FileVersion(NamedTuple):
    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int
    """0 where the file system does not keep its numbers. Of an object, a digest of its version."""

    @classmethod
    def of(cls, status: os.stat_result) -> FileVersion:
        inode = status.st_ino if _keeps_inodes(status.st_dev) else 0
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns, inode)

    def is_same_file(self, other: FileVersion | None) -> bool:
        """Like equality, but where there are inode numbers a new link or a change of owner does not count."""
        return other is not None and (self._replace(ctime_ns=other.ctime_ns) if self.inode else self) == other


@functools.cache
def _keeps_inodes(device: int) -> bool:
    """Whether a file on this device has the same inode number for as long as it exists. False where none can say."""
    number = f"{os.major(device)}:{os.minor(device)}"
    try:
        with open("/proc/self/mountinfo", errors="replace") as table:
            kinds = [line.partition(" - ")[2] for line in table if line.split()[2] == number]
    except OSError:
        return False
    return not any(kind.startswith(_RENUMBERING) for kind in kinds)


def deleted_error(path: str) -> FeedlineError:
    cause = f"{path} was deleted or moved while it was being read"
    return NoFilesError(cause, "put it back, or build the dataset again")


def changed_error(path: str) -> FeedlineError:
    return FeedlineError(f"{path} changed while it was being read", "start again once nothing is writing to it")
