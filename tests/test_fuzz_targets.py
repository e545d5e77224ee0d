"""CI does not fuzz, so this keeps the targets in fuzz/ working: each must hold on its own seeds."""

import importlib

import pytest

from tests.support.paths import ROOT

FUZZ = ROOT / "fuzz"


@pytest.mark.filterwarnings("ignore::feedline.errors.FeedlineWarning")
@pytest.mark.parametrize("name", sorted(path.stem for path in FUZZ.glob("targets/[a-z]*.py")))
def test_a_target_holds_on_its_seeds(name, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(FUZZ)
    target = importlib.import_module(f"targets.{name}")
    for watched in importlib.import_module("targets").WATCHED[name]:
        importlib.import_module(f"feedline.{watched}")
    checks = [getattr(target, check) for check in ("check_core", "check_api") if hasattr(target, check)]
    with importlib.import_module("common").alone_in(tmp_path):
        seeds = list(target.seeds())
        assert seeds and checks
        for seed in seeds:
            for check in checks:
                check(seed)
