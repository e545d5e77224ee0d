"""A program written against any release still finds its names, arguments and flags."""

import pytest
from released import RELEASES, signatures


@pytest.fixture(scope="module")
def now():
    return signatures.current()


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_nothing_released_is_gone_or_changed(release, now):
    released = signatures.expand((release / "signatures.txt").read_text())
    assert "read_tfrecord" in released["feedline"]
    assert not (found := signatures.breaks(released, now)), "\n".join(found)


def test_a_listing_loses_nothing_by_being_compact(now):
    listing = signatures.expand(signatures.compact(now))
    assert listing == {owner: now[owner] for owner in listing}


def test_every_native_name_has_a_docstring(now):
    assert not list(now["undocumented"])


def test_no_helper_shows_among_the_public_names(now):
    assert not list(now.get("leaked", ()))


@pytest.mark.parametrize(
    ("old", "new", "kept"),
    [
        ("(a, b=1)", "(a, b=1, c=2, *, d=3)", True),
        ("(a)", "(a=1)", True),
        ("(a, *, b=1, c=2)", "(a, c=2, *, b=1)", True),
        ("(a, /)", "(b)", True),
        ("(*a, **b)", "(*c, d=1, **e)", True),
        ("", "(a)", True),
        ("(a, b=1)", "(a)", False),
        ("(a, b=1)", "(a, b=2)", False),
        ("(a, b=1)", "(a, b)", False),
        ("(a, b=1)", "(a, c=1)", False),
        ("(a, b=1)", "(a, c=1, b=1)", False),
        ("(a, b=1)", "(a, *, b=1)", False),
        ("(a, b)", "(b, a)", False),
        ("(a)", "(a, /)", False),
        ("(a)", "(a, b)", False),
        ("(a)", "(a, *, b)", False),
        ("(*, a=1)", "(*, b=1)", False),
        ("(*a)", "()", False),
        ("(*a)", "(b=1, *a)", False),
        ("(**a)", "()", False),
        ("(a)", "", False),
        (" = 1", " = 2", False),
        (" value, by default 1", " flag, by default False", False),
    ],
)
def test_only_compatible_changes_pass(old, new, kept):
    assert (not signatures.breaks({"owner": {"name": old}}, {"owner": {"name": new, "added": "(a)"}})) == kept
