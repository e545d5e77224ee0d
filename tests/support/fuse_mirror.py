"""Shows a folder through FUSE, with libfuse's own inode numbers: `python fuse_mirror.py FOLDER MOUNT LOG`."""

import os
import sys

import fuse

folder, mount, log = sys.argv[1:]


class Mirror(fuse.Operations):
    use_ns = True

    def getattr(self, path, fh=None):
        found = os.lstat(folder + path)
        times = {f"st_{each}time": getattr(found, f"st_{each}time_ns") for each in "amc"}
        return {"st_mode": found.st_mode, "st_nlink": found.st_nlink, "st_size": found.st_size, **times}

    def readdir(self, path, fh):
        return [".", "..", *os.listdir(folder + path)]

    def read(self, path, size, offset, fh):
        with open(folder + path, "rb") as file, open(log, "a") as sizes:
            print(len(data := os.pread(file.fileno(), size, offset)), file=sizes)
        return data


fuse.FUSE(Mirror(), mount, foreground=True, nothreads=True, attr_timeout=0, entry_timeout=0)
