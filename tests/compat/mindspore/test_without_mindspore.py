"""The names around `mindspore.dataset`, where real MindSpore is not installed."""

import importlib
import importlib.util

import pytest

from feedline.compat import Unsupported, mindspore

pytestmark = pytest.mark.skipif(importlib.util.find_spec("mindspore") is not None, reason="MindSpore is installed")


def test_a_bare_import_has_the_submodules():
    assert len(mindspore.dataset.NumpySlicesDataset([1, 2, 3])) == 3
    assert mindspore.mindrecord.FileWriter is importlib.import_module(f"{mindspore.__name__}.mindrecord").FileWriter


def test_what_needs_mindspore_says_so():
    with pytest.raises(Unsupported, match=r"mindspore\.Model .* install mindspore"):
        _ = mindspore.Model
    with pytest.raises(ModuleNotFoundError, match=r"mindspore\.nn .* install mindspore"):
        from feedline.compat.mindspore import nn  # noqa: F401
    with pytest.raises(ModuleNotFoundError, match=r"mindspore\.common\.initializer .* install mindspore"):
        importlib.import_module(f"{mindspore.__name__}.common.initializer")


@pytest.mark.parametrize("context", [mindspore, mindspore.context])
def test_the_parallel_context_is_remembered(context):
    def settings():
        return list(map(context.get_auto_parallel_context, ["parallel_mode", "device_num", "full_batch"]))

    assert settings() == ["stand_alone", 1, False]
    context.set_auto_parallel_context(
        parallel_mode=context.ParallelMode.SEMI_AUTO_PARALLEL, device_num=8, dataset_strategy="full_batch"
    )
    assert settings() == ["semi_auto_parallel", 8, True]
    context.reset_auto_parallel_context()
    assert settings() == ["stand_alone", 1, False]
    with pytest.raises(ValueError, match="parallel_mode"):
        context.set_auto_parallel_context(parallel_mode="everywhere")
