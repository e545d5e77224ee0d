"""Shows a folder through FUSE as a network mount may: with libfuse's own inode numbers, and with no hard links."""

import contextlib
import errno
import os
import subprocess
import sys
import time


class CannotMountError(Exception):
    pass


@contextlib.contextmanager
def mounted(folder, mount, *, log=os.devnull, locks=True):
    """The size of each read is appended to `log`. Without `locks`, those of `fcntl.lockf` fail."""
    os.makedirs(mount, exist_ok=True)
    with subprocess.Popen([sys.executable, __file__, folder, mount, log, str(locks)]) as daemon:
        try:
            while not os.path.ismount(mount):
                if daemon.poll() is not None:
                    raise CannotMountError
                time.sleep(0.02)
            yield mount
        finally:
            subprocess.run(["umount", "-l", mount], check=False)
            daemon.terminate()


def serve(folder, mount, log, locks):
    import fuse

    class Mirror(fuse.Operations):
        use_ns = True

        def __call__(self, operation, path, *arguments):
            return super().__call__(operation, folder + (path or ""), *arguments)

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
            with open(log, "a") as sizes:
                print(len(data := os.pread(fh, size, offset)), file=sizes)
            return data

        def write(self, path, data, offset, fh):
            return os.pwrite(fh, data, offset)

        def release(self, path, fh):
            os.close(fh)

        def truncate(self, path, length, fh=None):
            os.truncate(path, length)

        def rename(self, old, new):
            os.rename(old, folder + new)

        mkdir, rmdir, unlink = map(staticmethod, (os.mkdir, os.rmdir, os.unlink))

    class WithoutLocks(Mirror):
        def lock(self, path, fh, command, lock):
            raise fuse.FuseOSError(errno.ENOLCK)

    mirror = Mirror() if locks == "True" else WithoutLocks()
    fuse.FUSE(mirror, mount, foreground=True, nothreads=True, attr_timeout=0, entry_timeout=0)


if __name__ == "__main__":
    serve(*sys.argv[1:])
