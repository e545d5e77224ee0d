"""Pipelines that are easy to write by mistake, or in an unusual order, give the right rows or say what is wrong."""

import numpy as np
import pytest

import feedline as fl
from feedline import image

PIXELS = np.arange(2 * 6 * 3 * 3, dtype=np.uint8).reshape(2, 6, 3, 3)


@pytest.mark.parametrize(
    "step",
    [image.Resize((2, 2)), image.CenterCrop(2), image.RandomFlip(), image.Pad(1), image.Normalize([1, 2, 3], 1)],
    ids=repr,
)
def test_a_step_that_would_take_channels_for_rows_is_refused(step):
    ds = fl.from_arrays({"x": PIXELS})
    with pytest.raises(ValueError, match=f"{type(step).__name__} .* before ChannelsFirst"):
        ds.transform("x", image.ChannelsFirst(), step)
    with pytest.raises(ValueError, match="before ChannelsFirst"):
        ds.transform("x", image.ChannelsFirst(), image.Rescale()).shuffle().rename(x="y").transform("y", step)


def test_what_is_sound_after_channels_first_is_allowed():
    ds = fl.from_arrays({"x": PIXELS, "y": PIXELS}).transform("x", image.ChannelsFirst())
    np.testing.assert_array_equal(ds.transform("x", image.Rescale(2))[1]["x"], PIXELS[1].transpose(2, 0, 1) * 2.0)
    np.testing.assert_array_equal(ds.transform("y", image.CenterCrop((2, 3)))[1]["y"], PIXELS[1, 2:4])
    turned_back = ds.transform("x", lambda x: x.transpose(1, 2, 0), image.CenterCrop((2, 3)))
    np.testing.assert_array_equal(turned_back[1]["x"], PIXELS[1, 2:4])


def test_a_map_style_loader_collates_arrays_of_text(tmp_path):
    torch = pytest.importorskip("torch")
    files = fl.from_arrays({"name": [b"a", b"b", b"c"], "n": [1, 2, 3]}).write_tfrecord(tmp_path / "rows")
    (batch,) = torch.utils.data.DataLoader(fl.read_tfrecord(files), batch_size=3)
    assert [list(names) for names in batch["name"]] == [[b"a", b"b", b"c"]]
    assert batch["n"].tolist() == [[1], [2], [3]]


@pytest.mark.parametrize("load", [fl.text.Vocabulary.load, lambda path: fl.read_tfrecord(__file__, path)])
def test_a_missing_vocabulary_or_schema_file_is_like_any_missing_file(tmp_path, load):
    with pytest.raises(fl.FeedlineError, match=r"absent\.json does not exist") as caught:
        load(tmp_path / "absent.json")
    assert isinstance(caught.value, FileNotFoundError)


def test_a_step_given_to_map_is_sent_to_transform():
    with pytest.raises(TypeError, match=r"transform\(column, Decode"):
        fl.range(3).map(fl.image.Decode())
