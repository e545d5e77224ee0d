"""Under `feedline run`, real datasets give what they give on MindSpore."""

import random
from itertools import chain, islice
from types import SimpleNamespace

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
import pytest
from mindspore.dataset import transforms, vision
from mindspore.mindrecord import FileWriter
from PIL import Image

import feedline as fl
import feedline.compat

NO_SEED = 5489


@pytest.fixture(autouse=True)
def no_seed_is_left():
    yield
    ds.config.set_seed(NO_SEED)


def picture(seed, height=40, width=56):
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((width, height), Image.BICUBIC))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    writer = FileWriter(str(folder / "rows.mindrecord"), 3)
    writer.add_schema({"n": {"type": "int64"}, "pair": {"type": "float32", "shape": [2]}})
    writer.write_raw_data([{"n": n, "pair": np.float32([n, -n])} for n in range(24)])
    writer.commit()
    for part in range(5):
        numbers = np.arange(part * 10, part * 11 + 3)
        fl.from_arrays({"n": numbers}).write_tfrecord(folder / f"{part}.tfrecord")
        (folder / f"{part}.txt").write_text("".join(f"{n}\n" for n in numbers))
    for n in range(9):
        (place := folder / "images" / f"class{n % 3}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture(n, 30 + 5 * n, 90 - 7 * n)).save(place / f"{n}.jpg")
    names = {kind: sorted(map(str, folder.glob(f"*.{kind}"))) for kind in ("tfrecord", "txt")}
    return SimpleNamespace(mind=str(folder / "rows.mindrecord0"), images=str(folder / "images"), **names)


def numbers(count=23, **options):
    return ds.GeneratorDataset([(np.array(n),) for n in range(count)], ["n"], **options)


def pictures(**options):
    return ds.NumpySlicesDataset({"image": np.stack([picture(n) for n in range(9)])}, **options)


class Noise:
    def __len__(self):
        return 12

    def __getitem__(self, index):
        return np.array(index.item()), np.array([np.random.rand(), random.random()])


class Turning(ds.Sampler):
    turn = 0

    def __iter__(self):
        return iter(np.roll(np.arange(self.dataset_size), self.turn).tolist())

    def reset(self):
        self.turn += 1


class Subclass(ds.GeneratorDataset):
    def __init__(self):
        super().__init__(Noise(), ["n", "noise"])


def changed(dataset, method, *arguments):
    getattr(dataset, method)(*arguments)
    return dataset


def jitter(value):
    return value + np.random.rand()


def by_batch(column, info):
    return ([each + 100 * info.get_epoch_num() + info.get_batch_num() for each in column],)


SEEDED = {
    "shuffled": lambda f: numbers().batch(4),
    "many rows": lambda f: ds.NumpySlicesDataset(np.arange(70_001)[:, None], num_shards=500, shard_id=3),
    "padded": lambda f: numbers(3) + ds.PaddedDataset([{"n": np.array(-1)}]),
    "replacement": lambda f: numbers(num_samples=7),
    "shards": lambda f: numbers(num_shards=4, shard_id=3).repeat(2),
    "subset": lambda f: numbers(sampler=ds.SubsetRandomSampler([3, 1, 4, 15, 9, 2], 4)),
    "weights": lambda f: numbers(5, sampler=ds.WeightedRandomSampler([0.1, 3, 0, 1, 2])),
    "weights once": lambda f: numbers(5, sampler=ds.WeightedRandomSampler([0.1, 3, 0, 1, 2], 3, False)),
    "mindrecord subset": lambda f: ds.MindDataset(f.mind, sampler=ds.SubsetRandomSampler([3, 1, 4, 15, 9, 2], 4)),
    "mindrecord chosen": lambda f: ds.MindDataset(f.mind, sampler=ds.SubsetSampler([3, 1, 4, 15, 9, 2], 4)),
    "mindrecord run": lambda f: ds.MindDataset(f.mind, sampler=ds.SequentialSampler(5, 9)),
    "mindrecord capped shard": lambda f: ds.MindDataset(f.mind, num_shards=2, shard_id=1, num_samples=5),
    "own sampler": lambda f: numbers(6, sampler=Turning()).repeat(2),
    "buckets by a later column": lambda f: ds.GeneratorDataset(
        [(np.arange(n % 5 + 1), np.arange(n % 3 + 1)) for n in range(12)], ["a", "b"]
    ).bucket_batch_by_length(["b"], [3], [2, 3], pad_info={"a": (None, 0), "b": (None, 0)}),
    "split": lambda f: numbers().split([0.7, 0.3])[1],
    "split after map": lambda f: numbers(shuffle=False).map(transforms.TypeCast(ms.int32)).split([15, 8])[1],
    "use_sampler": lambda f: changed(numbers(), "use_sampler", ds.DistributedSampler(2, 1)),
    "add_sampler": lambda f: changed(numbers(), "add_sampler", ds.DistributedSampler(2, 1)),
    "buffer": lambda f: numbers(400).shuffle(50).skip(3).take(9),
    "buffer after user code": lambda f: numbers().map(jitter, num_parallel_workers=1).shuffle(5).take(7),
    "buffer after repeat": lambda f: numbers().repeat(2).shuffle(9).batch(5).repeat(2),
    "subclass": lambda f: Subclass().batch(5),
    "processes": lambda f: ds.GeneratorDataset(Noise(), ["n", "noise"], num_parallel_workers=2),
    "generator": lambda f: ds.GeneratorDataset(lambda: ((np.random.rand(2),) for _ in range(5)), "x", num_samples=3),
    "per_batch_map": lambda f: numbers().batch(4, per_batch_map=by_batch).repeat(2),
    "joined": lambda f: ds.zip((numbers() + numbers(4), numbers(27).rename("n", "m"))).filter(lambda n, m: n < 20),
    "mindrecord": lambda f: ds.MindDataset(f.mind).batch(5),
    "mindrecord shards": lambda f: ds.MindDataset(f.mind, ["n"], num_shards=5, shard_id=4),
    "mindrecord part": lambda f: ds.MindDataset(f.mind, sampler=ds.RandomSampler(False, 7)),
    "mindrecord split": lambda f: ds.MindDataset(f.mind, shuffle=False).split([16, 8], False)[1],
    "tfrecord": lambda f: ds.TFRecordDataset(f.tfrecord).batch(4),
    "tfrecord shards": lambda f: ds.TFRecordDataset(f.tfrecord, num_shards=2, shard_id=1).repeat(2),
    "tfrecord equal": lambda f: ds.TFRecordDataset(f.tfrecord, num_shards=3, shard_id=2, shard_equal_rows=True),
    "text": lambda f: ds.TextFileDataset(f.txt, shuffle=ds.Shuffle.FILES, num_samples=11),
    "csv": lambda f: ds.CSVDataset(f.txt, column_defaults=[0], column_names=["n"], num_shards=2, shard_id=0),
    "crop and flips": lambda f: pictures().map(
        [vision.RandomCrop(24, (1, 2, 3, 4)), vision.RandomHorizontalFlip(), vision.RandomVerticalFlip(0.3)],
        "image",
        "view",
        num_parallel_workers=2,
    ),
    "other types": lambda f: pictures().map(
        [transforms.TypeCast(ms.int32), vision.RandomCrop(20, 2), vision.RandomHorizontalFlip()], num_parallel_workers=2
    ),
    "frames": lambda f: ds.NumpySlicesDataset(np.arange(720.0).reshape(6, 2, 4, 5, 3)).map(
        vision.RandomHorizontalFlip(), num_parallel_workers=2
    ),
    "pil": lambda f: pictures().map([vision.ToPIL(), vision.RandomCrop(9), vision.ToNumpy()], num_parallel_workers=1),
    "words": lambda f: ds.TextFileDataset(f.txt).map(
        [
            ds.text.UnicodeCharTokenizer(),
            ds.text.Lookup(ds.text.Vocab.from_list(["?", "1", "2", "3"]), "?"),
            transforms.PadEnd([3], 9),
        ]
    ),
    "some classes": lambda f: ds.ImageFolderDataset(f.images, class_indexing={"class2": 0, "class0": 5}),
    "zipped crops": lambda f: ds.zip(
        tuple(pictures().map(vision.RandomCrop(3), "image", name, num_parallel_workers=2) for name in "ab")
    ),
    "lacking": lambda f: pictures().map([vision.SlicePatches(1, 2)], "image", ["left", "right"]),
    "evaluation": lambda f: ds.ImageFolderDataset(f.images, shuffle=False).map(
        [vision.Decode(), vision.Resize(24), vision.CenterCrop(20), vision.Rescale(0.3, -1), vision.ToTensor()], "image"
    ),
    "resized": lambda f: pictures().map([vision.Resize(50), vision.Normalize([9.5] * 3, [7.0] * 3), vision.HWC2CHW()]),
    "resized crop": lambda f: pictures().map(vision.RandomResizedCrop((12, 20), (0.9, 1), (0.5, 1.3), max_attempts=2)),
}


def epochs(make, files, seed, count=3):
    ds.config.set_seed(seed)
    rows = make(files).create_dict_iterator(num_epochs=count, output_numpy=True)
    return [list(rows) for _ in range(count)]


def assert_same(found, expected, tolerance=0):
    assert list(map(len, found)) == list(map(len, expected))
    for row, original in zip(chain(*found), chain(*expected)):
        assert [(name, each.dtype, each.shape) for name, each in row.items()] == [
            (name, each.dtype, each.shape) for name, each in original.items()
        ]
        for name, each in original.items():
            if tolerance:
                assert np.abs(row[name].astype(float) - each).mean() < tolerance
            else:
                np.testing.assert_array_equal(row[name], each)


@pytest.mark.parametrize("name", SEEDED)
def test_a_seed_gives_mindspores_rows(name, files, installed):
    expected = epochs(SEEDED[name], files, 7)
    with installed():
        assert_same(epochs(SEEDED[name], files, 7), expected)


def test_a_seed_gives_mindspores_crops_of_jpegs(files, installed):
    def crops(files):
        return ds.ImageFolderDataset(files.images).map(vision.RandomCropDecodeResize(16), "image")

    expected = epochs(crops, files, 7)
    with installed():
        assert_same(epochs(crops, files, 7), expected, tolerance=0.5)


@pytest.mark.parametrize("name", ["shards", "mindrecord shards"])
def test_shards_have_mindspores_order_without_a_seed(name, files, installed):
    expected = epochs(SEEDED[name], files, NO_SEED)
    with installed():
        assert_same(epochs(SEEDED[name], files, NO_SEED), expected)


def test_without_a_seed_orders_differ_and_the_parts_of_a_split_do_not_overlap(installed):
    with installed():
        first, second = ([int(n) for (n,) in numbers()] for _ in range(2))
        parts = [[int(n) for (n,) in part] for part in numbers(shuffle=False).split([15, 8])]
    assert first != second
    assert sorted(first) == sorted(second) == sorted(parts[0] + parts[1]) == list(range(23))


def test_augmentations_without_a_seed_give_real_tensors(files, installed):
    for first in vision.Decode(), vision.Decode(to_pil=True):
        steps = [first, vision.RandomResizedCrop(8), vision.RandomHorizontalFlip(), vision.ToTensor()]
        with installed():
            (images, labels), *_ = ds.ImageFolderDataset(files.images).map(steps, "image").batch(9)
        assert (type(images), images.shape, images.dtype) == (ms.Tensor, (9, 3, 8, 8), ms.float32)
        assert 0.3 < float(images.asnumpy().mean()) < 0.7
        assert sorted(labels.tolist()) == [0, 0, 0, 1, 1, 1, 2, 2, 2]


@pytest.mark.parametrize("name", ["shuffled", "mindrecord", "tfrecord shards", "crop and flips"])
def test_an_endless_repeat_goes_through_mindspores_epochs(name, files, installed):
    def first_rows():
        ds.config.set_seed(7)
        return [list(islice(SEEDED[name](files).repeat().create_dict_iterator(output_numpy=True), 50))]

    expected = first_rows()
    with installed():
        assert_same(first_rows(), expected)


def test_set_init_step_goes_on_within_an_epoch(installed):
    def rest():
        ds.config.set_seed(7)
        rows = changed(numbers(10).batch(2), "set_init_step", 7).create_tuple_iterator(num_epochs=3)
        return [[batch.tolist() for (batch,) in rows] for _ in range(2)]

    expected = rest()
    with installed():
        assert rest() == expected


FALLING_BACK = {
    "lacks RandomDataset": lambda f: ds.RandomDataset(total_rows=3).map(lambda _: np.zeros(1), "c0").project("c0"),
    "seeded draws of RandomRotation": lambda f: pictures().map(vision.RandomRotation(30)),
    "BasicTokenizer is faster": lambda f: ds.TextFileDataset(f.txt).map(ds.text.BasicTokenizer()),
    "chained samplers": lambda f: ds.MindDataset(f.mind).split([16, 8])[1],
    "order of a PKSampler": lambda f: ds.ImageFolderDataset(f.images, sampler=ds.PKSampler(2, shuffle=True)),
}


@pytest.mark.parametrize("reason", FALLING_BACK)
def test_what_cannot_be_exact_falls_back_or_is_refused(reason, files, installed):
    expected = epochs(FALLING_BACK[reason], files, 7, 1)
    with installed(strict=False):
        assert_same(epochs(FALLING_BACK[reason], files, 7, 1), expected)
    with installed(), pytest.raises(feedline.compat.FallbackError, match=f"test_run.py.*{reason}"):
        epochs(FALLING_BACK[reason], files, 7, 1)


@pytest.mark.parametrize("content", [b"1\r\n2\r\n", b"\xef\xbb\xbf1\n2\n"])
def test_text_keeps_what_mindspore_keeps(content, tmp_path, installed):
    (tmp_path / "lines").write_bytes(content)
    with installed(strict=False):
        lines = [str(line) for (line,) in ds.TextFileDataset(str(tmp_path / "lines"), shuffle=False)]
    assert "\n".join([*lines, ""]).encode() == content


def test_a_shuffled_csv_file_with_a_cell_that_feedline_refuses_gives_every_row(tmp_path, installed):
    (tmp_path / "cells").write_text("".join(f"{n}\n" for n in range(5000)) + "5000.5\n")
    with installed(strict=False):
        cells = ds.CSVDataset(str(tmp_path / "cells"), column_defaults=[0], column_names=["n"])
        assert sorted(int(n) for (n,) in cells.create_tuple_iterator(output_numpy=True)) == list(range(5001))


def test_mindspore_goes_on_from_a_row_that_feedline_refuses(installed):
    def crops(files):
        images = [(picture(n) if n != 3 else np.stack([picture(n)] * 2),) for n in range(5)]
        return ds.GeneratorDataset(images, "image", shuffle=False).map(vision.RandomCrop(4), num_parallel_workers=1)

    expected = epochs(crops, None, 7)
    with installed(strict=False):
        assert_same(epochs(crops, None, 7), expected)


def test_hidden_files_are_rows_as_in_mindspore(tmp_path, installed):
    (tmp_path / "cats").mkdir()
    for name in "cat.png", ".cat.png":
        Image.fromarray(picture(0)).save(tmp_path / "cats" / name, "PNG")
    with installed(strict=False):
        assert len(list(ds.ImageFolderDataset(str(tmp_path)))) == 2


def test_a_jpeg_that_is_cut_short_is_decoded_as_in_mindspore(tmp_path, installed):
    def images():
        rows = ds.ImageFolderDataset(str(tmp_path), decode=True).create_tuple_iterator(output_numpy=True)
        return sorted(image.tobytes() for image, _ in rows)

    (tmp_path / "cats").mkdir()
    for n in range(5):
        Image.fromarray(picture(n)).save(path := tmp_path / "cats" / f"{n}.jpg")
    path.write_bytes(path.read_bytes()[:-2])
    expected = images()
    with installed():
        assert images() == expected


def test_user_code_draws_the_same_when_its_first_row_falls_back(installed):
    def clips(files):
        rows = ds.GeneratorDataset(lambda: ((np.random.rand(2, 4, 4, 3),) for _ in range(5)), "frames")
        return rows.map(vision.RandomCrop(2), num_parallel_workers=1)

    expected = epochs(clips, None, 7)
    with installed(strict=False):
        assert_same(epochs(clips, None, 7), expected)


def test_the_programs_own_errors_are_no_fallback(installed):
    with installed():
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            list(numbers().map(lambda n: 1 // 0))
        with pytest.raises(RuntimeError, match="absent"):
            list(numbers().project("absent"))
        with pytest.raises(RuntimeError, match="num_epochs"):
            numbers().create_dict_iterator(num_epochs=0)


class Losses(ms.Callback):
    def __init__(self):
        self.seen = []

    def on_train_step_end(self, run_context):
        self.seen.append(float(run_context.original_args().net_outputs))


@pytest.mark.parametrize(("mode", "sink"), [(ms.PYNATIVE_MODE, False), (ms.GRAPH_MODE, True)])
def test_a_model_has_the_originals_losses(mode, sink, installed):
    def trained():
        ms.set_seed(3)
        points = np.random.default_rng(0).standard_normal((64, 8), np.float32)
        rows = ds.NumpySlicesDataset((points, (points.sum(1, keepdims=True) > 0).astype(np.float32))).batch(16)
        network, losses = ms.nn.Dense(8, 1), Losses()
        model = ms.Model(network, ms.nn.MSELoss(), ms.nn.SGD(network.trainable_params()), metrics={"mae"})
        model.train(2, rows, [losses], dataset_sink_mode=sink)
        return losses.seen, model.eval(rows, dataset_sink_mode=sink)

    ms.set_context(mode=mode)
    try:
        expected = trained()
        with installed():
            assert trained() == expected
    finally:
        ms.set_context(mode=ms.PYNATIVE_MODE)
