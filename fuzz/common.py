"""What the targets share."""

import contextlib
import dataclasses
import os
from pathlib import Path
from unittest import mock

import numpy as np

import feedline as fl
from feedline import _core
from feedline._io import index_cache
from feedline._settings import settings
from feedline.image._lazy_images import inflate
from tests.support.example_messages import plain

SEPARATOR = b"\xfe|\xfd"
"""Divides an input into records, so that no length in front of them has to be right."""


@contextlib.contextmanager
def alone_in(folder):
    """Work on one thread in that folder. No index is kept, which spares the wait for a file's time to settle."""
    before = os.getcwd()
    with (
        mock.patch.dict(os.environ, FEEDLINE_THREADS="1", FEEDLINE_CACHE=os.path.join(folder, "cache")),
        mock.patch.object(index_cache, "settle", lambda signatures: False),
    ):
        os.chdir(folder)
        try:
            yield
        finally:
            os.chdir(before)


def saved(content, name="input"):
    # Some file systems flush a file that is overwritten.
    Path(name).unlink(missing_ok=True)
    Path(name).write_bytes(content)
    return name


def fenced(content):
    """A copy after whose last byte any read is caught. A `bytes` has a zero to spare there."""
    array = _core.empty(len(content))
    array.data[:] = content
    return array


def decoded_part(file, box, channels, max_pixels, fast_dct=False):
    """The core's own pixels for a top, left, height and width of an image, or for all of it. None if it declines."""
    files = [fenced(file)]
    size, unusual = _core.image.file_sizes(files, max_pixels)
    if unusual:
        return None
    geometries = _core.image.Geometries(1, size)
    try:
        geometries.crop(box or (0, 0, *size.tolist()))
    except IndexError:
        return None
    height, width = geometries.common_size()
    out = fenced(bytes(height * width * channels)).reshape(height, width, channels)
    job = _core.image.Job(geometries, channels, None, None, True, [], False, [out])
    return None if job.from_files(files, None, fast_dct, inflate) else out


def spans(records):
    """Records as the core takes them: their data, starts and sizes."""
    sizes = np.array([len(record) for record in records], np.int64)
    return fenced(b"".join(records)), sizes.cumsum() - sizes, sizes


def bits(value):
    """What the core returned, in a form that is equal only if every bit is."""
    if isinstance(value, np.ndarray):
        return value.tolist() if value.dtype.hasobject else value.tobytes()
    if dataclasses.is_dataclass(value):
        return bits([getattr(value, field.name) for field in dataclasses.fields(value)])
    if isinstance(value, dict):
        return {key: bits(item) for key, item in value.items()}
    return [bits(item) for item in value] if isinstance(value, list | tuple) else value


def on_each_path(function):
    """The result on the vector path with the usual blocks, and on the portable path with blocks of two rows."""
    first = function()
    _core.force_portable(True)
    settings.block_rows = 2
    try:
        return first, function()
    finally:
        _core.force_portable(False)
        settings.block_rows = None


def on_both_paths(function):
    first, second = on_each_path(function)
    assert first == second, f"the paths differ:\n{first!r:.2000}\n{second!r:.2000}"
    return first


def outcome(make_dataset):
    """The rows, and the text of the error that ended them, if any. Only a FeedlineError may."""
    rows = []
    try:
        for row in make_dataset():
            rows.append(plain(row))
    except fl.FeedlineError as error:
        return rows, str(error)
    return rows, None


def check_seeking(make_dataset, rows):
    """Reading by position finds the rows that reading in order did."""
    shuffled, error = outcome(lambda: make_dataset().shuffle(seed=0))
    assert error is None, error
    assert sorted(map(repr, shuffled)) == sorted(map(repr, rows))
