"""The readers of `keras.utils`, against real Keras's."""

import numpy as np
import pytest

import feedline.compat.tensorflow as layer

real = pytest.importorskip("tensorflow")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("classes"), np.random.RandomState(0)
    for number, name in enumerate(["b/1", "b/10", "b/2", "b/deep/0", "b-/0", "b-/é", ".hidden/0"]):
        (root / name).parent.mkdir(exist_ok=True, parents=True)
        pixels = random.randint(0, 256, (5 + 2 * number, 14 - number, 3), np.uint8)
        (root / f"{name}.PNG").write_bytes(real.io.encode_png(pixels).numpy())
        (root / f"{name}.txt").write_bytes(f"\ufefftext\r\n{name}".encode())
        sound = random.uniform(-1, 1, (3 + number, 1)).astype(np.float32)
        (root / f"{name}.wav").write_bytes(real.audio.encode_wav(sound, 8000).numpy())
    return root


def dense(dataset):
    return [
        [(each.to_tensor() if hasattr(each, "to_tensor") else each).numpy() for each in real.nest.flatten(element)]
        for element in dataset
    ]


def check_alike(got, wanted, shuffled=False):
    for ours, theirs in zip(*(real.nest.flatten(each.element_spec) for each in (got, wanted)), strict=True):
        assert ours.is_compatible_with(theirs)
        assert real.TensorShape(ours.shape.as_list()).is_subtype_of(theirs.shape)
    assert len(got) == len(wanted)
    rows = [sorted(dense(each), key=repr) if shuffled else dense(each) for each in (got, wanted)]
    for ours, theirs in zip(*map(real.nest.flatten, rows), strict=True):
        if np.asarray(theirs).dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, atol=1e-3, strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("image", {"image_size": (4, 6), "label_mode": "categorical", "class_names": ["b-", "b"]}),
        (
            "image",
            {"image_size": (4, 6), "crop_to_aspect_ratio": True, "data_format": "channels_first", "labels": None},
        ),
        ("image", {"image_size": 6, "pad_to_aspect_ratio": True, "color_mode": "grayscale", "label_mode": "binary"}),
        ("image", {"image_size": 3, "interpolation": "nearest", "color_mode": "rgba", "labels": [5, 1, 1, 2, 0, 0, 1]}),
        ("image", {"image_size": 3, "interpolation": "nearest", "crop_to_aspect_ratio": True}),
        ("text", {"max_length": 9, "batch_size": 4}),
        ("text", {"shuffle": True, "seed": 4, "validation_split": 0.4, "subset": "both", "batch_size": None}),
        ("text", {"shuffle": True, "seed": 4, "validation_split": 0.4, "subset": "validation", "batch_size": None}),
        ("audio", {"batch_size": 4}),
        ("audio", {"output_sequence_length": 5, "validation_split": 0.5, "subset": "both"}),
        ("audio", {"ragged": True, "label_mode": None}),
    ],
)
def test_a_folder_is_read_as_keras_reads_it(folder, capsys, kind, options):
    results, said = [], []
    for tf in (layer, real):
        made = getattr(tf.keras.utils, f"{kind}_dataset_from_directory")(folder, **{"shuffle": False, **options})
        results.append(made if options.get("subset") == "both" else [made])
        said.append(capsys.readouterr().out)
    assert said[0] == said[1]
    for got, wanted in zip(*results, strict=True):
        assert got.class_names == wanted.class_names
        assert got.file_paths == getattr(wanted, "file_paths", got.file_paths)
        check_alike(got, wanted, options.get("shuffle"))


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 4},
        {"sequence_stride": 2, "sampling_rate": 3, "start_index": 2, "end_index": 25, "batch_size": 3},
        {"sequence_stride": 4, "shuffle": True, "seed": 1, "batch_size": None},
    ],
)
def test_windows_are_those_of_keras(options):
    data = np.arange(60.0).reshape(30, 2)
    for targets in (None, np.arange(27)):
        made = [tf.keras.utils.timeseries_dataset_from_array(data, targets, 3, **options) for tf in (layer, real)]
        check_alike(*made, options.get("shuffle"))
