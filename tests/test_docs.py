"""The manual: its samples run and print what it shows, and its links lead somewhere.

Samples that need a service run where that is set up: in test_object_stores.py, test_ray.py, test_trainers.py,
test_jax.py and real_frameworks/.
"""

import itertools
import re

import pytest

from tests.support import doc_samples
from tests.support.doc_samples import PAGES, RUNNABLE, blocks, tokens
from tests.support.paths import ROOT

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def inline(page):
    return [child for token in tokens(page) for child in token.children or ()]


def local_links(page):
    targets = [token.attrs.get("href") or token.attrs.get("src") for token in inline(page)]
    return [target for target in targets if target and "://" not in target]


def anchors(page):
    titles = [text.content for tag, text in itertools.pairwise(tokens(page)) if tag.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@doc_samples.each_sample()
@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
def test_a_sample_runs(sample, tmp_path, capsys):
    doc_samples.run(sample, tmp_path, capsys)


@each_page
def test_no_block_goes_unchecked(page):
    code = "".join(block.code for block in blocks(page) if not block.file_name)
    for block in blocks(page):
        if block.file_name:
            assert block.file_name in code, f"{block}: no sample reads this file"
        else:
            assert block.kind in (*RUNNABLE, "text"), f"{block}: use one of the fences in doc_samples.py"


@each_page
def test_links_lead_somewhere(page):
    for link in local_links(page):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@each_page
def test_the_examples_and_extras_that_are_named_exist(page):
    text = page.read_text("utf-8")
    for name in re.findall(r"\b(?:examples|tests|benchmarks)/[\w/]+\.py", text):
        assert (ROOT / name).exists(), name
    for name in re.findall(r"`(_\w+(?:/[\w/]*)?(?:\.py|/))`", text):
        assert (ROOT / "src" / "feedline" / name).exists(), name
    for extra in re.findall(r"\.\[([\w-]+)\]", text):
        assert f"\n{extra} = [" in (ROOT / "pyproject.toml").read_text("utf-8"), extra
