"""Programs whose states a release records on several ranks and at several places in an epoch.

Each takes a rank and a world size, uses only public names, and runs in the folder of the release's files. Add entries;
never change or remove one that was released.
"""

import numpy as np

import feedline as fl
import feedline.compat.mindspore.dataset as ms
import feedline.compat.tensorflow as tf
from feedline import image
from tests.released.pipelines import compressed, fail_on_thirds, generated, sequences, tf_records
from tests.released.stored import picture

EVEN = {"default": {}, "pad": {"even": "pad"}, "drop": {"even": "drop"}, "exact": {"even": "exact"}}


def shuffled(seed=0):
    """17 rows, so that neither 2 nor 3 ranks divide them evenly."""
    return fl.range(17).shuffle(seed=seed)


def others():
    return fl.range(50, 57).shuffle(seed=1)


def stream():
    return fl.from_source(lambda: ({"id": n} for n in range(17)))


def gzipped():
    return fl.concat(compressed(), compressed().take(5).map(negated))


def files():
    return fl.read_tfrecord("tfrecord", columns=["id"])


def texts():
    return fl.from_source([{"ids": np.full(1 + n * 3 % 5, n)} for n in range(17)]).shuffle(seed=0)


def pictures():
    return fl.from_arrays({"image": np.stack([picture(n) for n in range(7)])})


def cropped(dataset, **seed):
    return dataset.transform("image", image.RandomCrop(2), image.RandomFlip(), **seed)


def views(one, other):
    return fl.zip(one, other.rename(image="other"))


def negated(row):
    return {"id": -row["id"]}


def kept(row):
    return row["id"] % 4 != 1


def has_bright_corner(row):
    return row["image"][0, 0, 0] > 60


# Each is given the function that shards a dataset. The first table is recorded with each `even`.
SHARDED = {
    "last": lambda shard: shard(shuffled()),
    "then batch": lambda shard: shard(shuffled()).batch(2),
    "then filter": lambda shard: shard(shuffled()).filter(kept).batch(2),
    "after filter": lambda shard: shard(shuffled().filter(kept)).batch(2),
    "then repeat": lambda shard: shard(shuffled()).repeat(2).batch(4),
    "of gzip": lambda shard: shard(gzipped()).batch(2),
    "of a generator": lambda shard: shard(stream()).batch(2),
}
SHARDED_BY_DEFAULT = {
    "then map": lambda shard: shard(shuffled()).map(negated, workers=2).batch(2).prefetch(),
    "after map": lambda shard: shard(shuffled().map(negated)).batch(2),
    "then skip_errors": lambda shard: shard(shuffled()).map(fail_on_thirds).skip_errors().batch(2),
    "after skip_errors": lambda shard: shard(shuffled().map(fail_on_thirds).skip_errors()).batch(2),
    "then whole batches": lambda shard: shard(shuffled()).batch(2, drop_remainder=True),
    "then batches of one": lambda shard: shard(shuffled()).batch(1),
    "after batch": lambda shard: shard(shuffled().batch(2)),
    "then shuffle": lambda shard: shard(fl.range(17)).shuffle(seed=0).batch(2),
    "then unseeded shuffle": lambda shard: shard(fl.range(17)).shuffle().batch(2),
    "then buffer": lambda shard: shard(stream()).shuffle(seed=0, buffer=3).batch(2),
    "after buffer": lambda shard: shard(stream().shuffle(seed=0, buffer=3)).batch(2),
    "then endless repeat": lambda shard: shard(shuffled()).repeat().batch(4).take(5),
    "after repeat": lambda shard: shard(shuffled().repeat(2)).batch(4),
    "after endless repeat": lambda shard: shard(shuffled().repeat()).batch(4).take(5),
    "then concat": lambda shard: fl.concat(shard(shuffled()), shard(others())).batch(2),
    "after concat": lambda shard: shard(fl.concat(shuffled(), others().take(6))).batch(2),
    "then mix": lambda shard: fl.mix([shard(shuffled()), shard(others())], [2, 1], seed=0).batch(2),
    "after mix": lambda shard: shard(fl.mix([shuffled(), others().take(6)], [2, 1], seed=0)).batch(2),
    "then interleave": lambda shard: fl.interleave(shard(shuffled()), shard(others())).batch(2),
    "then zip": lambda shard: fl.zip(shard(shuffled()), shard(stream()).rename(id="other")),
    "after zip": lambda shard: shard(fl.zip(shuffled(), stream().rename(id="other"))),
    "then pack": lambda shard: shard(texts()).pack("ids", 6),
    "after pack": lambda shard: shard(texts().pack("ids", 5, split=True)),
    "then bucket": lambda shard: shard(texts()).bucket("ids", [3], 2),
    "after bucket": lambda shard: shard(texts().bucket("ids", [3], 2)),
    "then cache": lambda shard: shard(stream()).cache().shuffle(seed=0),
    "of files": lambda shard: shard(files().shuffle(seed=0).skip(1)).batch(2),
    "of shuffled gzip": lambda shard: shard(compressed().shuffle(seed=0).skip(1)).batch(2),
    "of a part": lambda shard: shard(shuffled().split([13, 4], seed=1)[0]).batch(2),
    "twice": lambda shard: shard(fl.range(33).shuffle(seed=0).shard(1, 2)).batch(2),
    "then crops": lambda shard: cropped(shard(pictures().shuffle(seed=0))),
    "after crops": lambda shard: shard(cropped(pictures()).shuffle(seed=0)),
}

# Each is handed to `to_torch`. The first table is recorded with each `even`.
DEALT = {
    "rows": shuffled,
    "batch": lambda: shuffled().map(negated).batch(2),
    "filter": lambda: shuffled().filter(kept).batch(2),
    "pack": lambda: texts().pack("ids", 6).batch(2),
    "bucket": lambda: texts().bucket("ids", [3], 2),
    "buffer": lambda: stream().shuffle(seed=0, buffer=3).batch(2),
    "repeat take": lambda: shuffled().repeat().take(23).batch(4),
}
DEALT_BY_DEFAULT = {
    "whole batches": lambda: shuffled().batch(2, drop_remainder=True),
    "batches of one": lambda: shuffled().batch(1),
    "batch prefetch": lambda: shuffled().batch(2).prefetch(),
    "batch repeat take": lambda: shuffled().batch(4).repeat().take(11),
    "skip_errors": lambda: shuffled().map(fail_on_thirds).skip_errors().batch(2),
    "flat_map": lambda: others().flat_map(lambda row: [row, negated(row)]).batch(2),
    "gzip": lambda: compressed().shuffle(seed=0).skip(1).batch(2),
    "mix": lambda: fl.mix([shuffled(), others()], [2, 1], seed=0).batch(3),
    "unseeded shuffle": lambda: fl.range(17).shuffle().batch(2),
    "unseeded buffer and mix": lambda: fl.mix([stream().shuffle(buffer=3), others()]).batch(3),
    "part of an unseeded shuffle": lambda: fl.range(17).shuffle().split([13, 4])[0].batch(2),
    "crops": lambda: cropped(pictures().shuffle(seed=0)),
    "crops of a stream": lambda: cropped(fl.from_source(lambda: ({"image": picture(n)} for n in range(7)))),
    "filter of crops": lambda: cropped(pictures().repeat(2)).filter(has_bright_corner),
}
LOADED = "batch", "filter", "bucket", "unseeded shuffle", "crops"
"""These run under a `StatefulDataLoader` too."""

PARTS = {
    "of an unseeded shuffle": lambda: fl.range(17).shuffle().split([12, 5]),
    "of an unseeded shuffle, seeded": lambda: fl.range(17).shuffle().split([0.7, 0.3], seed=1),
    "of an unseeded buffer": lambda: stream().shuffle(buffer=4).split([0.7, 0.3]),
    "of a seeded shuffle, seeded": lambda: shuffled().map(negated).split([12, 5], seed=0),
    "of shuffled gzip": lambda: compressed().shuffle().split([0.7, 0.3]),
    "of a filter": lambda: shuffled().filter(kept).split([0.7, 0.3]),
    "of concat": lambda: fl.concat(shuffled(), others()).split([20, 4]),
    "of unseeded concat": lambda: fl.concat(fl.range(9).shuffle(), fl.range(50, 57).shuffle()).split([12, 4], seed=0),
    "of mix": lambda: fl.mix([shuffled(), others()], seed=0).split([0.7, 0.3]),
    "of unseeded mix": lambda: fl.mix([fl.range(9).shuffle(), others()]).split([0.7, 0.3]),
    "of interleave": lambda: fl.interleave(shuffled(), others()).split([0.7, 0.3]),
    "of a part": lambda: fl.range(17).shuffle().split([13, 4])[0].split([9, 4]),
}


def ms_numbers(**options):
    return ms.NumpySlicesDataset(np.arange(13), ["id"], **options)


def ms_pictures():
    return ms.NumpySlicesDataset(np.stack([picture(n) for n in range(6)]), ["image"], shuffle=False)


def tf_numbers():
    return tf.data.Dataset.range(13)


def cut_at(count, dataset):
    return dataset.take(count), dataset.skip(count)


def tf_pictures():
    return tf.data.Dataset.from_tensor_slices(np.stack([picture(n) for n in range(6)]))


ALONE = {
    "unseeded shuffle": lambda: fl.range(17).shuffle().batch(4),
    "unseeded shuffle of gzip": lambda: compressed().shuffle().batch(4),
    "unseeded shuffle of a generator": lambda: generated().shuffle().batch(4),
    "unseeded buffer": lambda: stream().shuffle(buffer=4).batch(4),
    "unseeded shuffles in a zip": lambda: fl.zip(fl.range(7).shuffle(), fl.range(7).shuffle().rename(id="other")),
    "unseeded shuffle, used twice": lambda: fl.concat(once := fl.range(5).shuffle(), once),
    "unseeded shuffle, repeated": lambda: fl.range(5).shuffle().repeat().take(13),
    "unseeded shuffle, shard of one": lambda: fl.range(9).shuffle().shard(0, 1).batch(2),
    "shuffle after repeat": lambda: fl.range(5).repeat().shuffle(seed=0).take(13),
    "shuffle after bucket": lambda: sequences().bucket("ids", [3], 2).shuffle(seed=0),
    "take after a shuffle": lambda: shuffled().take(9),
    "skip after a shuffle": lambda: shuffled().skip(9),
    "skip take after a shuffle": lambda: shuffled().skip(3).take(9),
    "take after an unseeded shuffle": lambda: fl.range(17).shuffle().take(9).batch(2),
    "skip after a buffer": lambda: stream().shuffle(seed=0, buffer=4).skip(9),
    "crops": lambda: cropped(pictures()),
    "crops, seeded": lambda: cropped(pictures(), seed=3),
    "crops, seeded with 0": lambda: cropped(pictures(), seed=0),
    "crops, repeated": lambda: cropped(pictures()).repeat(2).batch(3),
    "crops of repeats": lambda: cropped(pictures().repeat(2)).batch(3),
    "crops of crops": lambda: cropped(pictures().transform("image", image.RandomCrop(5))),
    "crops after map and filter": lambda: cropped(pictures().map(dict).filter(lambda row: row["image"][0, 0, 0] != 2)),
    "crops after a buffer": lambda: cropped(pictures().shuffle(seed=0, buffer=3)),
    "crops of a part": lambda: cropped(pictures().shuffle().split([5, 2])[0]),
    "crops in concat": lambda: fl.concat(cropped(pictures()), cropped(pictures())).batch(3),
    "crops in mix": lambda: fl.mix([cropped(pictures()), cropped(pictures())], seed=0).batch(3),
    "two views": lambda: views(cropped(pictures()), cropped(pictures())),
    "two views of one dataset": lambda: views(once := cropped(pictures().shuffle(seed=0)), once),
    "two views, one seed": lambda: views(cropped(pictures(), seed=3), cropped(pictures(), seed=3)),
    "two views, two seeds": lambda: views(cropped(pictures(), seed=1), cropped(pictures(), seed=2)),
    "two views in two columns": lambda: cropped(views(pictures(), pictures())).transform("other", image.RandomCrop(2)),
}

# Recorded through `to_feedline()`, once both global seeds are 7.
LAYERS = {
    "tf shuffle": lambda: tf_numbers().shuffle(5, seed=1).repeat(2).batch(4),
    "tf shuffle by the global seed": lambda: tf_numbers().shuffle(13),
    "tf take after a shuffle": lambda: tf_numbers().shuffle(13, seed=1).take(8),
    "tf skip after a shuffle": lambda: tf_numbers().shuffle(13, seed=1).skip(8),
    "tf take and skip as a split": lambda: cut_at(8, tf_numbers().shuffle(13, seed=1))[1],
    "tf shard": lambda: tf_numbers().shard(3, 1).batch(2),
    "tf shard of records": lambda: tf_records().shuffle(5, seed=1).shard(5, 1),
    "tf shard then filter": lambda: tf_numbers().shard(2, 1).filter(lambda n: n % 3 != 0),
    "tf sample_from_datasets": lambda: tf.data.Dataset.sample_from_datasets(
        [tf.data.Dataset.range(6), tf.data.Dataset.range(10, 16)], seed=1
    ),
    "tf draws in map": lambda: tf.data.Dataset.range(6).map(lambda n: tf.random.uniform([], 0, 99, tf.int32)),
    "tf image draws": lambda: tf_pictures().map(
        lambda pixels: tf.image.random_flip_left_right(tf.image.random_crop(pixels, [2, 2, 3]))
    ),
    "ms shuffled source": lambda: ms_numbers(shuffle=True).repeat(2).batch(4),
    "ms shuffle": lambda: ms_numbers(shuffle=False).shuffle(5),
    "ms shards": lambda: ms_numbers(num_shards=2, shard_id=1).batch(2),
    "ms split": lambda: ms_numbers(shuffle=False).split([9, 4])[0],
    "ms take after a shuffle": lambda: ms_numbers(shuffle=True).take(8),
    "ms TFRecordDataset": lambda: ms.TFRecordDataset(
        sorted(tf.io.gfile.glob("tfrecord/*")), columns_list=["id"], num_shards=2, shard_id=1, shard_equal_rows=True
    ),
    "ms MindDataset": lambda: ms.MindDataset("mindrecord/data0", ["id"], num_shards=5, shard_id=4),
    "ms image draws": lambda: ms_pictures().map([ms.vision.RandomCrop(2), ms.vision.RandomHorizontalFlip()], "image"),
}


def sharded(program, options):
    return lambda rank, world: program(lambda dataset: dataset.shard(rank, world, **options))


def dealt(program, options):
    return lambda rank, world: program().to_torch(**options)


def loaded(program):
    def make(rank, world):
        from torchdata.stateful_dataloader import StatefulDataLoader

        return StatefulDataLoader(program().to_torch(), batch_size=None, num_workers=2)

    return make


def layered(program):
    def make(rank, world):
        tf.random.set_seed(7)
        ms.config.set_seed(7)
        return program().to_feedline()

    return make


def programs():
    """Each program's name, how it is made, and the ranks (with their world sizes) that save states.

    The first word of a name says how the program is run.
    """
    alone = [(0, 1)]
    for name, program in (SHARDED | SHARDED_BY_DEFAULT).items():
        for even in EVEN if name in SHARDED else ["default"]:
            places = [(0, 2), (2, 3)] if name in SHARDED and even == "default" else [(2, 3)]
            yield f"shard {name}, {even}", sharded(program, EVEN[even]), places
    for name, program in (DEALT | DEALT_BY_DEFAULT).items():
        for even in EVEN if name in DEALT else ["default"]:
            places = [(0, 1), (1, 2)] if even == "default" else [(0, 1), (2, 3)] if name == "batch" else [(2, 3)]
            yield f"torch {name}, {even}", dealt(program, EVEN[even]), places
    yield "torch not distributed", dealt(DEALT["batch"], {"distributed": False}), [(1, 2)]
    yield "torch on a device", dealt(DEALT["filter"], {"device": "cpu"}), [(1, 2)]
    for name in "then batch", "then filter":
        own = sharded(SHARDED[name], {})
        yield f"torch own shard {name}", lambda rank, world, own=own: own(rank, world).to_torch(), [(1, 2)]
    for name in LOADED:
        places = [(0, 1), (1, 2)] if name in ("batch", "filter") else [(1, 2)]
        yield f"loader {name}", loaded((DEALT | DEALT_BY_DEFAULT)[name]), places
    for name, program in PARTS.items():
        yield f"split {name}", lambda rank, world, program=program: program()[0], alone
    yield "split of an unseeded shuffle, last part", lambda rank, world: PARTS["of an unseeded shuffle"]()[1], alone
    for name, program in ALONE.items():
        yield f"alone {name}", lambda rank, world, program=program: program(), alone
    for name, program in LAYERS.items():
        yield f"layer {name}", layered(program), alone


PROGRAMS = {name: (make, places) for name, make, places in programs()}
