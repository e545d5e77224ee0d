"""A FUSE mirror of a folder, with no hard links, and with locks that fail as those of network file systems may.

`python network_mount.py STORE MOUNT LOCKS PROGRAM` mounts it and runs the program, in a mount namespace made for them.
"""

import errno
import fcntl
import multiprocessing
import os
import sys
import time

import fuse

STORE, MOUNT, LOCKS, PROGRAM = sys.argv[1:]
CANNOT_MOUNT = 77
processes = multiprocessing.get_context("fork")


class Mirror(fuse.Operations):
    use_ns = True

    def __call__(self, operation, path, *arguments):
        return super().__call__(operation, STORE + (path or ""), *arguments)

    def getattr(self, path, fh=None):
        found = os.lstat(path)
        times = {f"st_{each}time": getattr(found, f"st_{each}time_ns") for each in "amc"}
        return {"st_mode": found.st_mode, "st_nlink": found.st_nlink, "st_size": found.st_size, **times}

    def readdir(self, path, fh):
        return [".", "..", *os.listdir(path)]

    def create(self, path, mode, fi=None):
        return os.open(path, os.O_RDWR | os.O_CREAT, mode)

    def open(self, path, flags):
        return os.open(path, os.O_RDWR)

    def read(self, path, size, offset, fh):
        return os.pread(fh, size, offset)

    def write(self, path, data, offset, fh):
        return os.pwrite(fh, data, offset)

    def release(self, path, fh):
        os.close(fh)

    def truncate(self, path, length, fh=None):
        os.truncate(path, length)

    def rename(self, old, new):
        os.rename(old, STORE + new)

    mkdir, rmdir, unlink = map(staticmethod, (os.mkdir, os.rmdir, os.unlink))


class WithoutLocks(Mirror):
    def lock(self, path, fh, command, lock):
        raise fuse.FuseOSError(errno.ENOLCK)


def flock(file, operation, real=fcntl.flock):
    """fusepy has no hook for flock."""
    if LOCKS == "missing":
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    # A mandatory lock bars other descriptors from the file's data, which is harmless only if it has none.
    assert os.fstat(file.fileno()).st_size == 0
    real(file, operation)


def serve():
    fuse.FUSE(WithoutLocks() if LOCKS == "missing" else Mirror(), MOUNT, foreground=True, nothreads=True)


daemon = processes.Process(target=serve, daemon=True)
daemon.start()
while not os.path.ismount(MOUNT):
    if not daemon.is_alive():
        sys.exit(CANNOT_MOUNT)
    time.sleep(0.02)
fcntl.flock = flock
try:
    exec(PROGRAM, {"MOUNT": MOUNT})
finally:
    daemon.kill()
