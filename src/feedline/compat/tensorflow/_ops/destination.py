"""A file that is staged, and yet can be read under its name while it is open, as TensorFlow's programs expect."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil

from feedline._formats.cleanup import interrupts_deferred
from feedline._formats.files import Signature, signature
from feedline._formats.leftovers import remove_files
from feedline._formats.staging import Staging


class Destination:
    """Write to `file`, `show` it at will, `finish` it if all went well, and always `release` it."""

    def __init__(self, path: str) -> None:
        self.path, self._owner = os.path.realpath(path), os.getpid()
        self.guarded = False
        """Whether `release` without `finish` is to bring back what was there."""
        self._began = _version(self.path)
        # A pipe or a device cannot be replaced. An empty file has nothing to lose, and its maker may hold it open.
        in_place = os.path.exists(path) and not (os.path.isfile(path) and os.path.getsize(path))
        self._staging, self.shown, self._finished = None, in_place, False
        try:
            if in_place or not os.path.isdir(os.path.dirname(self.path)):
                self.file = open(path, "wb")  # noqa: SIM115
                return
            if self._began and not os.access(self.path, os.W_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
            self._staging = Staging([self.path], overwrite=True)
            self._aside = self._staging.temporaries[0] + ".old"
            self.file = open(self._staging.temporaries[0], "xb")  # noqa: SIM115
        except OSError as error:
            error.filename = path
            raise
        with contextlib.suppress(OSError):
            shutil.copymode(self.path, self._staging.temporaries[0])

    def show(self) -> None:
        """Give the file its name, while it goes on growing."""
        if self.shown:
            return
        with interrupts_deferred():
            if self.guarded and self._is_hidden():
                with contextlib.suppress(FileNotFoundError):
                    os.replace(self.path, self._aside)
            self._commit()

    def finish(self, *, show: bool) -> None:
        self.file.close()
        # TensorFlow empties the file at the start, so a writer that was never used harms nothing written since.
        if show and (self.guarded or _version(self.path) == self._began):
            self._commit()
        self._finished = True

    def release(self) -> None:
        with contextlib.suppress(OSError):
            self.file.close()
        if os.getpid() != self._owner:
            return
        with contextlib.suppress(OSError):
            if self.guarded and not self._finished:
                self._undo()
            if self._staging:
                remove_files([self._aside, *self._staging.temporaries])

    def _is_hidden(self) -> bool:
        """Asks the folder, as a forked child may have given the file its name."""
        return self._staging is not None and os.path.exists(self._staging.temporaries[0])

    def _commit(self) -> None:
        if self._staging and not self.shown:
            if self._is_hidden():
                self._staging.commit()
            elif _version(self.path) in (None, self._began):
                raise OSError(f"{self.path} was not written, because its hidden file is gone")
        self.shown = True

    def _undo(self) -> None:
        if not self._staging:
            os.truncate(self.path, 0)
        elif os.path.lexists(self._aside):
            os.replace(self._aside, self.path)
        elif self.shown:
            os.unlink(self.path)
        self._finished = True


def _version(path: str) -> Signature | None:
    return signature(path) if os.path.isfile(path) else None
