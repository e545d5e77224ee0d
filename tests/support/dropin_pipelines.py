"""Small programs for each stage that the drop-in layers add to the native ones. They use only public names.

tests/released/0.1.0/dropin_states.json.gz has, for each, the rows that 0.1.0 gave in its second epoch and its state
after each. Never change a program that is in that file.
"""

import gzip
from pathlib import Path

import numpy as np

import feedline.compat.mindspore.dataset as ms
import feedline.compat.tensorflow as tf

Dataset = tf.data.Dataset
CSV = b'\xef\xbb\xbfa,"b\nb"\n1,one\n2,"two\nlines"\n3,three\r4,"four\r\n\nmore"\r5,five\n6,six\r\n7,"se""ven"\n8,end'


def write_files():
    """Into the current folder."""
    for number in range(3):
        text = "".join(f"{number}-{line}\n" for line in range(3 + 2 * number)).encode()
        Path(f"{number}.txt").write_bytes(text)
        # Level 0, with a time, gives the same bytes on any system.
        stored = gzip.compress(text, compresslevel=0, mtime=1)
        # The states hold a digest of these bytes, and the end of the header varies with Python's version.
        Path(f"{number}.gz").write_bytes(stored[:8] + b"\x00\xff" + stored[10:])
    for name in "a.csv", "b.csv":
        Path(name).write_bytes(CSV)


def prepared(name):
    """The native dataset of a program, under global seeds that the caller must take back."""
    tf.random.set_seed(7)
    ms.config.set_seed(7)
    ms.config.set_error_samples_mode(ms.ErrorSamplesMode.RETURN)
    return PROGRAMS[name]().to_feedline()


def plain(row):
    return repr([np.asarray(value).tolist() for _, value in sorted(row.items())])


def numbers(stop=17):
    return Dataset.range(stop)


def shuffled():
    return numbers().shuffle(5, seed=1)


def failing():
    return numbers().map(lambda n: n + 0 * (1 // (n % 5)))


def with_draw(value):
    return value, tf.random.uniform([], 0, 99, tf.int32, seed=3)


def uneven(n):
    return Dataset.range(10 * n, 10 * n + n % 5)


def batches(window):
    return window.batch(9)


def three():
    return [Dataset.range(4), Dataset.range(10, 19).shuffle(3, seed=2), Dataset.range(20, 26)]


def ms_numbers():
    return ms.NumpySlicesDataset(np.arange(17), ["id"], shuffle=True)


def ms_sequences():
    return ms.GeneratorDataset([(np.full(1 + n * 3 % 5, n),) for n in range(17)], ["ids"], shuffle=False)


def ms_failing(mode):
    ms.config.set_error_samples_mode(mode)
    return ms_numbers().map(lambda n: n + 0 * (1 // int(n % 4)))


def ms_numbered(values, info):
    return ([value + 100 * info.get_batch_num() for value in values],)


PROGRAMS = {
    "filter": lambda: shuffled().filter(lambda n: n % 3 != 0),
    "filter, shuffle, batch": lambda: numbers().filter(lambda n: n % 3 != 0).shuffle(3, seed=1).batch(2),
    "filter, skip, shard": lambda: numbers().filter(lambda n: n % 3 != 0).skip(2).shard(2, 1),
    "take_while": lambda: numbers().take_while(lambda n: n < 7).repeat(2),
    "unique": lambda: shuffled().map(lambda n: n % 7).unique(),
    "scan": lambda: shuffled().scan(np.int64(0), lambda total, n: (total + n, total)).map(with_draw),
    "assert_cardinality": lambda: numbers(5).apply(tf.data.experimental.assert_cardinality(5)),
    "enumerate": lambda: shuffled().enumerate(5).skip(3),
    "typed range": lambda: Dataset.range(9, output_type=tf.int32).skip(1).batch(2),
    "random": lambda: Dataset.random(seed=1).take(6),
    "flat_map": lambda: shuffled().flat_map(uneven).map(with_draw),
    "flat_map of slices": lambda: numbers().batch(4).flat_map(Dataset.from_tensor_slices),
    "interleave": lambda: shuffled().interleave(uneven, 3, 2),
    "interleave in rounds": lambda: numbers(50).batch(11).interleave(Dataset.from_tensor_slices, 3, 2),
    "interleave of shuffles": lambda: numbers(7).interleave(lambda n: uneven(n).shuffle(3, seed=1), 2).batch(2),
    "interleave of files": lambda: tf.data.TextLineDataset(["0.txt", "1.txt", "2.txt"], num_parallel_reads=2),
    "nested interleave": lambda: numbers(5).interleave(lambda n: numbers(n + 1).interleave(uneven, 2), 2),
    "interleave past errors": lambda: failing().interleave(uneven, 2).ignore_errors(),
    "errors within datasets": lambda: numbers(3).interleave(lambda n: failing().take(7), 2, 2).ignore_errors(),
    "missing file": lambda: tf.data.TextLineDataset(["0.txt", "missing.txt", "1.txt"]).ignore_errors(),
    "choose": lambda: Dataset.choose_from_datasets(three(), numbers(3).repeat(8), False).map(with_draw),
    "choose until empty": lambda: Dataset.choose_from_datasets(three(), numbers(3).repeat()).batch(2),
    "choose past errors": lambda: Dataset.choose_from_datasets(three(), numbers(4).repeat(3)).ignore_errors(),
    "sample until empty": lambda: Dataset.sample_from_datasets(three(), [0.2, 0.5, 0.3], 1, True),
    "sample by a dataset": lambda: Dataset.sample_from_datasets(
        three(), Dataset.from_tensors([0.2, 0.5, 0.3]).repeat(25), 1
    ),
    "rejection_resample": lambda: numbers(60).rejection_resample(
        lambda n: tf.cast(tf.equal(n % 4, 0), tf.int32), [0.5, 0.5], seed=1
    ),
    "bucket": lambda: shuffled().map(lambda n: tf.fill([n % 5], n)).bucket_by_sequence_length(tf.size, [2], [2, 3]),
    "rebatch": lambda: shuffled().batch(4).rebatch([3, 1, 2]).map(with_draw),
    "window": lambda: shuffled().window(3).flat_map(batches),
    "sliding window": lambda: shuffled().window(3, 1, 2).flat_map(batches),
    "window with gaps": lambda: shuffled().window(2, 5, drop_remainder=True).flat_map(batches).batch(2),
    "rebatch past errors": lambda: failing().batch(1).rebatch([3, 2]).ignore_errors(),
    "group_by_window": lambda: shuffled().group_by_window(lambda n: n % 4 - 1, lambda key, rows: batches(rows), 3),
    "csv": lambda: tf.data.experimental.CsvDataset(["a.csv", "b.csv"], [0, ""], header=True),
    "ms per_batch_map": lambda: ms_numbers().batch(3, per_batch_map=ms_numbered, input_columns=["id"]),
    "ms batch sizes": lambda: ms_numbers().batch(lambda info: 1 + info.get_batch_num() % 3),
    "ms bucket": lambda: ms_sequences().bucket_batch_by_length(["ids"], [3], [2, 3], pad_info={"ids": (None, 0)}),
    "ms callbacks": lambda: ms_numbers().map(lambda n: n + 1, callbacks=ms.DSCallback()).batch(2),
    "ms skip errors": lambda: ms_failing(ms.ErrorSamplesMode.SKIP),
    "ms replace errors": lambda: ms_failing(ms.ErrorSamplesMode.REPLACE),
    "ms file order": lambda: ms.TextFileDataset(["0.gz", "1.gz", "2.gz"], shuffle=ms.Shuffle.FILES),
}
