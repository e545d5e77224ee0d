"""These tests run in an environment that has the real frameworks: `make interop`. Importing one takes seconds, so a
test starts a process only where that is what it tests."""

import contextlib

import pytest

import feedline.compat


@pytest.fixture
def installed():
    """`with installed():` is as under `feedline run --strict`, and `with installed(strict=False):` may fall back."""

    @contextlib.contextmanager
    def installed(strict=True):
        feedline.compat.install(strict=strict)
        try:
            yield
        finally:
            feedline.compat.uninstall()

    return installed
