"""The names, keyword arguments and flags that a release's user docs show still exist."""

import pytest

from tests.released import RELEASES, names

# Broken on purpose, each with its upgrade step in CHANGELOG.md. Write them as the test reports them.
REMOVED = set()


@pytest.fixture(scope="module")
def now():
    return names.current()


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_what_the_docs_showed_still_exists(release, now):
    shown = (release / "names.txt").read_text()
    assert "read_tfrecord" in shown
    assert not set(names.missing(shown, now)) - REMOVED


def test_a_lost_name_or_keyword_is_noticed():
    now = {"owner": {"kept": ["a", "new"], "open": ["**"]}}
    found = names.missing("owner: kept(a,b) open(c) lost\ngone: name\n", now)
    assert list(found) == ["owner: kept(b)", "owner: lost", "gone: name"]


def test_every_native_name_has_a_docstring(now):
    assert not list(now["undocumented"])


def test_no_helper_shows_among_the_public_names(now):
    assert not list(now.get("leaked", ()))
