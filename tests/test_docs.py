"""The manual: its samples run and print what it shows, and its links lead somewhere.

Samples that need a service run where that is set up: in test_object_stores.py, test_ray.py, test_trainers.py,
test_jax.py and real_frameworks/.
"""

import itertools
import re

import pytest

from docs.hooks.public_api import page_of, public_names
from tests.support import doc_samples
from tests.support.doc_samples import PAGES, RUNNABLE, blocks, tokens
from tests.support.paths import ROOT

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def inline(page):
    return [child for token in tokens(page) for child in token.children or ()]


def local_links(page):
    targets = [token.attrs.get("href") or token.attrs.get("src") for token in inline(page)]
    return [target for target in targets if target and "://" not in target]


def anchors(page):
    titles = [text.content for tag, text in itertools.pairwise(tokens(page)) if tag.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def is_entry(page, anchor):
    """Whether the site gives a page of the reference this anchor: the path of a public name, or of its member."""
    owner, _, member = anchor.rpartition(".")
    names = {path: value for path, value in public_names().items() if page_of(path, value) == page.stem}
    return page.parent.name == "reference" and (anchor in names or (owner in names and hasattr(names[owner], member)))


@doc_samples.each_sample()
@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
def test_a_sample_runs(sample, tmp_path, capsys):
    doc_samples.run(sample, tmp_path, capsys)


@pytest.mark.parametrize("page", doc_samples.SESSIONS, ids=lambda page: page.name)
def test_a_page_runs_from_top_to_bottom(page, tmp_path, capsys):
    namespace = {}
    for sample in doc_samples.runnable(page):
        doc_samples.run(sample, tmp_path, capsys, namespace)


@each_page
def test_no_block_goes_unchecked(page):
    code = "".join(block.code for block in blocks(page) if not block.file_name)
    for block in blocks(page):
        if block.is_excerpt:
            script = (ROOT / block.file_name).read_text("utf-8")
            assert "".join(block.code.split()) in "".join(script.split()), f"{block}: the script has changed"
        elif block.file_name:
            assert block.file_name in code, f"{block}: no sample reads this file"
        else:
            assert block.kind in (*RUNNABLE, "text"), f"{block}: use one of the fences in doc_samples.py"


@each_page
def test_links_lead_somewhere(page):
    for link in local_links(page):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target) or is_entry(target, anchor), link


@each_page
def test_the_examples_and_extras_that_are_named_exist(page):
    text = page.read_text("utf-8")
    for name in re.findall(r"\b(?:examples|tests|benchmarks)/[\w/]+\.py", text):
        assert (ROOT / name).exists(), name
    for name in re.findall(r"`(_\w+(?:/[\w/]*)?(?:\.py|/))`", text):
        assert (ROOT / "src" / "feedline" / name).exists(), name
    for extra in re.findall(r"\.\[([\w-]+)\]", text):
        assert f"\n{extra} = [" in (ROOT / "pyproject.toml").read_text("utf-8"), extra
