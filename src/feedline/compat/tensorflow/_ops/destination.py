"""A file that is staged, and yet can be read under its name while it is open, as TensorFlow's programs expect."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil

from feedline._internal import LOCAL, clear_abandoned, hidden_name, interrupts_deferred, remove_files, sync


class Destination:
    """Write to `file`, `show` it at will, `finish` it if all went well, and always `release` it."""

    def __init__(self, path: str) -> None:
        self.path, self._owner = os.path.realpath(path), os.getpid()
        self.guarded = False
        """Whether `release` without `finish` is to bring back what was there."""
        self._began, self._finished = LOCAL.find_version(self.path), False
        stem = os.path.join(folder := os.path.dirname(self.path), hidden_name())
        self._hidden, self._backup = stem + ".tmp", stem + ".old"
        # A pipe or a device cannot be replaced. An empty file has nothing to lose, and its maker may hold it open.
        self.shown = self._in_place = os.path.exists(path) and not (self._began and self._began.size)
        if self._began and not os.access(self.path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
        clear_abandoned(folder)
        try:
            self.file = open(path if self._in_place else self._hidden, "wb")  # noqa: SIM115
        except OSError as error:
            error.filename = path
            raise
        with contextlib.suppress(OSError):
            shutil.copymode(self.path, self._hidden)

    def show(self) -> None:
        """Give the file its name, while it goes on growing."""
        if not self.shown:
            with interrupts_deferred():
                self._rename(keep_old=self.guarded)

    def finish(self, *, show: bool) -> None:
        self.file.close()
        # TensorFlow empties the file at the start, so a writer that was never used harms nothing written since.
        with interrupts_deferred():
            if show and not self.shown and (self.guarded or LOCAL.find_version(self.path) == self._began):
                self._rename(keep_old=False)
            self._finished = True

    def release(self) -> None:
        with contextlib.suppress(OSError):
            self.file.close()
        if os.getpid() == self._owner:
            with contextlib.suppress(OSError):
                if self.guarded and not self._finished:
                    self._undo()
                remove_files([self._backup, self._hidden])

    def _rename(self, *, keep_old: bool) -> None:
        # A forked child may have done it already.
        if os.path.exists(self._hidden) or LOCAL.find_version(self.path) in (None, self._began):
            if self.guarded and os.path.exists(self.path):
                sync(self._hidden)
                if keep_old:
                    os.replace(self.path, self._backup)
            os.replace(self._hidden, self.path)
        self.shown = True

    def _undo(self) -> None:
        if self._in_place:
            os.truncate(self.path, 0)
        elif os.path.lexists(self._backup):
            os.replace(self._backup, self.path)
        elif self.shown:
            os.unlink(self.path)
        self._finished = True
