"""The layer beside real MindSpore: each takes the other's objects."""

import subprocess
import sys
import textwrap

import mindspore as ms
import mindspore.dataset as real
import numpy as np
import pytest

import feedline.compat.mindspore as layer
import feedline.compat.mindspore.dataset as ds

POINTS = np.random.default_rng(0).standard_normal((64, 8), np.float32)
SIDES = (POINTS.sum(1, keepdims=True) > 0).astype(np.float64)
IMAGES = np.random.default_rng(0).integers(0, 256, (12, 8, 8, 3), np.uint8)


@pytest.fixture(autouse=True)
def no_seed_is_left():
    yield
    real.config.set_seed(5489)


def column(dataset):
    return np.stack([each for (each,) in dataset.create_tuple_iterator(num_epochs=1, output_numpy=True)])


def test_a_real_model_fits_and_evaluates():
    def trained(module):
        rows = module.NumpySlicesDataset((POINTS, SIDES), ["point", "side"], shuffle=False)
        batches = rows.map(module.transforms.TypeCast(ms.float32), "side").batch(16)
        network = ms.nn.Dense(8, 1, "zeros", "zeros")
        model = ms.Model(network, ms.nn.MSELoss(), ms.nn.SGD(network.trainable_params()), metrics={"mae"})
        model.fit(2, batches, batches, callbacks=[ms.train.LossMonitor(4)], dataset_sink_mode=True)
        return network.weight.tolist(), model.eval(batches, dataset_sink_mode=True)

    assert trained(ds) == trained(real)


def test_a_summary_is_collected_without_the_pipelines_graph(tmp_path):
    batches = ds.NumpySlicesDataset((POINTS, SIDES.astype(np.float32))).batch(16)
    network = ms.nn.Dense(8, 1)
    model = ms.Model(network, ms.nn.MSELoss(), ms.nn.SGD(network.trainable_params()))
    model.train(1, batches, ms.SummaryCollector(str(tmp_path)))
    assert any(path.stat().st_size for path in tmp_path.glob("*_lineage"))


def test_sink_mode_gets_a_real_dataset_of_the_same_rows():
    (queued,) = ds.NumpySlicesDataset(IMAGES, shuffle=False).batch(4).device_que().children
    assert isinstance(queued, real.Dataset)
    for _ in range(2):
        np.testing.assert_array_equal(column(queued), IMAGES.reshape(3, 4, 8, 8, 3))


def test_tensors_and_types_are_the_real_ones():
    (row,) = next(iter(ds.NumpySlicesDataset(POINTS, shuffle=False)))
    assert type(row) is ms.Tensor
    assert row.dtype == layer.float32 == layer.dtype.float32 == ms.float32
    assert ms.float32 == layer.pytype_to_dtype(np.float32) != ms.float64
    assert layer.dtype_to_nptype(ms.uint8) is np.uint8
    assert layer.ops.add(layer.Tensor([1.0], layer.float32), 2).tolist() == [3]


def test_real_enums_samplers_and_transforms_are_understood():
    nearest = real.vision.Inter.NEAREST
    expected = np.pad(IMAGES[[5, 2], ::2, ::2], [(0, 0), (1, 1), (1, 1), (0, 0)], "edge")
    for vision in ds.vision, real.vision:
        steps = [vision.Resize(4, nearest), vision.Pad(1, padding_mode=real.vision.Border.EDGE)]
        rows = ds.NumpySlicesDataset(IMAGES, sampler=real.SubsetSampler([5, 2])).map(steps)
        np.testing.assert_array_equal(column(rows), expected)
    np.testing.assert_array_equal(column(ds.NumpySlicesDataset(IMAGES, shuffle=real.Shuffle.FALSE)), IMAGES)


def test_a_real_sampler_subclass_is_told_the_size():
    class Backwards(real.Sampler):
        def __iter__(self):
            return iter(range(self.dataset_size - 1, -1, -1))

    np.testing.assert_array_equal(column(ds.NumpySlicesDataset(IMAGES, sampler=Backwards())), IMAGES[::-1])


@pytest.mark.parametrize("set_seed", [ms.set_seed, real.config.set_seed, layer.set_seed])
def test_any_seed_repeats_a_pipeline_and_real_transforms_draw_for_each_row(set_seed):
    def crops(seed):
        set_seed(seed)
        steps = real.transforms.Compose([real.vision.RandomCrop(2), lambda image: image + 1])
        return column(ds.NumpySlicesDataset(np.stack([IMAGES[0]] * 12)).map(steps))

    assert (crops(1) == crops(1)).all()
    assert (crops(1) != crops(2)).any()
    assert len(np.unique(crops(1), axis=0)) > 5


def test_a_real_transform_that_would_repeat_one_draw_draws_for_each_row():
    ms.set_seed(1)
    rows = ds.NumpySlicesDataset((np.stack([IMAGES[0]] * 20), np.float32([[[1, 1, 2, 2]]] * 20)), ["image", "boxes"])
    flipped = rows.map(real.vision.RandomHorizontalFlipWithBBox(), ["image", "boxes"]).project("boxes")
    assert set(column(flipped)[:, 0, 0]) == {1, 5}


def test_a_program_with_every_import_changed_imports_mindspore_only_for_its_model():
    program = """
        import sys
        import numpy as np
        import feedline.compat.mindspore.dataset as ds
        from feedline.compat import mindspore
        from feedline.compat.mindspore import Tensor, float32

        mindspore.set_seed(3)
        mindspore.set_context(mode=mindspore.GRAPH_MODE)
        mindspore.set_auto_parallel_context(gradients_mean=True)
        draws = [np.random.rand()]
        points = Tensor(np.ones((2, 4)), float32)
        early = list(mindspore.dataset.NumpySlicesDataset(np.ones((2, 4), np.float32)).batch(2))
        assert "mindspore" not in sys.modules

        import feedline.compat.mindspore.nn as nn
        from feedline.compat.mindspore.common.initializer import One
        from feedline.compat.mindspore.train.callback import LossMonitor
        import mindspore as real

        assert nn is real.nn and LossMonitor is real.train.LossMonitor and mindspore.Model is real.Model
        assert (real.get_seed(), real.get_context("mode")) == (3, real.GRAPH_MODE)
        assert real.get_auto_parallel_context("gradients_mean")
        assert [*draws, np.random.rand()] == list(np.random.RandomState(3).rand(2))
        network = nn.Dense(4, 1, One(), "zeros", dtype=float32)
        assert network(points).tolist() == network(early[0][0]).tolist() == [[4], [4]]
        assert not hasattr(mindspore, "no_such_name")
    """
    result = subprocess.run([sys.executable, "-c", textwrap.dedent(program)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
