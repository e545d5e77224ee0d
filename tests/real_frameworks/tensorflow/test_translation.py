"""Real datasets beside their translations: the same elements and errors, or a refusal that says why."""

import functools
import gc
import io
import itertools
import wave
import zlib

import numpy as np
import pytest

tf = pytest.importorskip("tensorflow")

from feedline.compat import tensorflow as layer  # noqa: E402
from feedline.compat.tensorflow._real.recording import stage_of  # noqa: E402
from feedline.compat.tensorflow._real.translation import Untranslatable, operations, translated  # noqa: E402

Dataset, AUTO = tf.data.Dataset, tf.data.AUTOTUNE
RANDOM = np.random.default_rng(0)
FLOATS = RANDOM.uniform(0.1, 0.9, (5, 3, 4)).astype(np.float32)
INTEGERS = RANDOM.integers(1, 9, (5, 6)).astype(np.int32)
TEXTS = [" The cat,  sat ", "", "né à 1 2", "a-b", "one two three four"]
PIXELS = RANDOM.integers(0, 256, (4, 12, 16, 3)).astype(np.uint8)

CASES, used = {}, set()


def case(make=None, *, tolerance=1e-5):
    return CASES.setdefault(make.__name__, (make, tolerance)) if make else lambda make: case(make, tolerance=tolerance)


def each(rows, *functions):
    """The results of all the functions for each row."""
    return Dataset.from_tensor_slices(rows).map(lambda row: tuple(tf.nest.flatten([f(row) for f in functions])))


def runs():
    return Dataset.from_tensor_slices([3, 0, 5, 1, 4, 2, 6]).map(tf.range)


def arrays(value):
    if hasattr(value, "element_spec"):
        return [np.array(list(map(arrays, tf.nest.flatten(list(value)))))]
    if hasattr(value, "dense_shape"):
        return [part.numpy() for part in (value.indices, value.values, value.dense_shape)]
    if hasattr(value, "nested_row_splits"):
        return [value.flat_values.numpy(), *(splits.numpy().astype(np.int64) for splits in value.nested_row_splits)]
    return [np.asarray(value.numpy(), object if value.dtype.name == "string" else None)]


def outcomes(iterator, most=60, go_on=False):
    """Each element as a list of arrays, and each error as the name of its class."""
    found = []
    while len(found) < most:
        try:
            found.append([array for leaf in tf.nest.flatten(next(iterator)) for array in arrays(leaf)])
        except StopIteration:
            break
        except (tf.errors.OpError, layer.errors.OpError) as error:
            found.append(type(error).__name__)
            if not go_on:
                break
    return found


@pytest.fixture
def both(installed, monkeypatch, tmp_path):
    """The real dataset, no longer under feedline, and its translation."""
    call = operations.call
    monkeypatch.setattr(operations, "call", lambda *given: used.add(given[0].name) or call(*given))
    monkeypatch.chdir(tmp_path)

    def both(make):
        with installed():
            real = make()
            return real, translated(stage_of(real._variant_tensor))

    yield both
    tf.random.set_seed(None)


def examples():
    def feature(kind, values):
        return tf.train.Feature(**{f"{kind}_list": {"value": values}})

    for n in range(5):
        context = {"n": feature("int64", [n]), "ids": feature("int64", range(n)), "words": feature("bytes", [b"w"] * n)}
        context |= {"x": feature("float", [n, 0.5])} if n % 2 else {}
        steps = {"fixed": [feature("float", [n, step]) for step in range(n)]}
        steps["loose"] = steps["ragged"] = [feature("int64", range(step)) for step in range(n)]
        lists = {key: {"feature": features} for key, features in steps.items()}
        yield tf.train.SequenceExample(context={"feature": context}, feature_lists={"feature_list": lists})


def records():
    for name, part in (("a", slice(2)), ("b", slice(2, 5)), ("c", slice(0))):
        with tf.io.TFRecordWriter(name) as writer:
            for example in list(examples())[part]:
                writer.write(tf.train.Example(features=example.context).SerializeToString())
    return ["a", "c", "b"]


def written(name, data):
    with open(name, "wb") as file:
        file.write(data)
    return name


FEATURES = {
    "n": tf.io.FixedLenFeature([], tf.int64),
    "x": tf.io.FixedLenFeature([2], tf.float32, [7, 8]),
    "ids": tf.io.RaggedFeature(tf.int64),
    "words": tf.io.VarLenFeature(tf.string),
    "absent": tf.io.FixedLenSequenceFeature([], tf.int64, True, -1),
}
LISTS = {
    "fixed": tf.io.FixedLenSequenceFeature([2], tf.float32),
    "loose": tf.io.VarLenFeature(tf.int64),
    "ragged": tf.io.RaggedFeature(tf.int64),
}


# Datasets


@case
def counting_stages():
    numbers = Dataset.range(2, 40, 3, output_type=tf.int32).skip(1).take(11).shard(2, 1).repeat(2).prefetch(AUTO)
    numbers = numbers.concatenate(Dataset.from_tensors(7)).filter(lambda n: n != 8).unique().cache().enumerate(5)
    options = tf.data.Options()
    options.deterministic = False
    return numbers.take_while(lambda i, n: n < 100).with_options(options).batch(2, num_parallel_calls=2).rebatch(3)


@case
def scans_and_lists():
    pairs = tf.data.experimental.from_list([(1, "a"), (2, "b"), (3, "c")])
    sums = pairs.scan((0, ""), lambda state, row: ((state[0] + row[0], state[1] + row[1]), state))
    return Dataset.zip(sums, Dataset.counter(4, 2)).apply(tf.data.experimental.assert_cardinality(3))


@case
def seeded_orders():
    parts = [Dataset.range(20).shuffle(7, seed=1), Dataset.range(100, 110).shuffle(10, 2, False)]
    return Dataset.zip(Dataset.sample_from_datasets(parts, [0.7, 0.3], seed=3), Dataset.random(4))


def inner(n):
    return Dataset.range(10 * n, 10 * n + n % 4)


@case
def interleaves():
    ways = [
        Dataset.range(9).flat_map(inner),
        Dataset.range(9).interleave(inner, 3, 2),
        Dataset.range(9).interleave(inner),
        Dataset.range(9).interleave(inner, num_parallel_calls=AUTO),
        Dataset.range(9).interleave(inner, num_parallel_calls=1),
        Dataset.range(9).apply(tf.data.experimental.parallel_interleave(inner, 3, 2)),
        Dataset.range(9).apply(tf.data.experimental.parallel_interleave(inner, 2)),
    ]
    return Dataset.zip(*ways)


@case
def captured_datasets():
    outside = Dataset.range(3).map(lambda n: n * 2)
    whole = Dataset.range(3).flat_map(
        lambda n: outside.map(lambda m: halved(m) + tf.cast(n, tf.int32)).concatenate(runs().unbatch())
    )
    gc.collect()  # The functions inside a function are no longer any Python object's.
    return whole


@case
def windows_of_an_array():
    return tf.keras.utils.timeseries_dataset_from_array(
        FLOATS[:, 0], INTEGERS[:, 0], 2, batch_size=3, shuffle=True, seed=1
    )


@case
def windows():
    return Dataset.zip(Dataset.range(7), runs()).window(3, 2).flat_map(lambda a, b: Dataset.zip(a, b).padded_batch(3))


@case
def windows_as_elements():
    return Dataset.range(7).window(3, 1, 2, True)


@case
def buckets():
    return runs().bucket_by_sequence_length(lambda run: tf.shape(run)[0], [2, 5], [2, 3, 2], padding_values=-1)


@case
def batches_of_composites():
    ways = runs().ragged_batch(3), runs().sparse_batch(3, [8]), runs().ragged_batch(2).batch(2).unbatch().unbatch()
    return Dataset.zip(*ways, ways[1].unbatch().batch(2), runs().padded_batch(2, [7], 9, True))


@case
def composite_sources():
    ragged, sparse = tf.ragged.constant([[[1], [2, 3]], [], [[4]]]), tf.sparse.from_dense(INTEGERS % 3)
    whole = Dataset.from_tensors((ragged, sparse)).repeat()
    return Dataset.zip(Dataset.from_tensor_slices(ragged), Dataset.from_tensor_slices(sparse), whole).batch(2)


@case
def fused_stages():
    return Dataset.range(7).apply(tf.data.experimental.map_and_batch(lambda n: n + 1, 3))


def failing(count=11):
    return Dataset.range(count).map(lambda n: 100 // (n - 4) + 100 // (n - 7))


@case
def failures_in_batches():
    return failing().batch(3)


@case
def failures_in_shards():
    return Dataset.range(8).map(lambda n: 100 // (n - 6)).shard(3, 0)


@case
def failures_in_groups():
    return failing(14).group_by_window(lambda n: n % 2, lambda key, group: group.batch(3), 3)


@case
def failures_in_windows():
    return failing().window(3).flat_map(lambda window: window.batch(3))


@case
def failures_that_are_not_the_end():
    return Dataset.range(3, output_type=tf.int32).map(
        lambda n: tf.image.crop_and_resize(PIXELS[:2], [[0, 0, 1, 1.0]], [n], [2, 2])
    )


@case
def failures_in_cuts():
    return failing().skip(2).take(1).concatenate(failing().skip(5))


@case
def failures_ignored():
    return failing().ignore_errors().batch(4)


# Files


@case
def record_files():
    names = records()
    ways = [tf.data.TFRecordDataset(names), tf.data.TFRecordDataset(names, num_parallel_reads=2)]
    listed = Dataset.from_tensors("[abc]").flat_map(lambda pattern: Dataset.list_files(pattern, shuffle=False))
    return Dataset.zip(*ways, listed.interleave(tf.data.TFRecordDataset, 2), listed.map(tf.io.read_file).repeat())


@case
def text_and_fixed_files():
    name = written("t", b"\xef\xbb\xbfone\r\n\ntwo\nend")
    return Dataset.zip(tf.data.TextLineDataset([name, name]), tf.data.FixedLengthRecordDataset([name] * 2, 3, 2, 2))


@case
def csv_files():
    name = written("c.csv", b'a,b,c\n1,"x,y",2.5\n,z,\n3,"q""",1e3\n')
    named = tf.data.experimental.make_csv_dataset(name, 2, label_name="a", shuffle_seed=1, num_epochs=2)
    plain = tf.data.experimental.CsvDataset(name, [[0], [0.5]], header=True, exclude_cols=[1])
    lines = tf.data.TextLineDataset(name).skip(1).map(lambda line: tuple(tf.io.decode_csv(line, [0, "", 0.0])))
    return Dataset.zip(named, plain, lines)


@case
def csv_with_a_mark():
    return tf.data.experimental.CsvDataset(written("c.csv", b"\xef\xbb\xbfa,1\nb,2\n"), ["", 0])


@case
def parsed_examples():
    files = tf.data.TFRecordDataset(records())
    singles = files.map(lambda record: tf.io.parse_single_example(record, FEATURES))
    batches = files.batch(2).map(lambda batch: tf.io.parse_example(batch, FEATURES)).repeat()
    fused = files.batch(3).apply(tf.data.experimental.parse_example_dataset(FEATURES)).repeat()
    return Dataset.zip(singles, batches, fused, singles.map(lambda row: tf.sparse.to_dense(row["words"], "")))


@case
def parsed_sequences():
    rows = Dataset.from_tensor_slices([example.SerializeToString() for example in examples()])
    context = {key: FEATURES[key] for key in ("n", "x", "ids", "words")}
    singles = rows.map(lambda row: tf.io.parse_single_sequence_example(row, context, LISTS))
    return Dataset.zip(
        singles, rows.batch(2).map(lambda batch: tf.io.parse_sequence_example(batch, context, LISTS)).repeat()
    )


# Functions

UNARY = "abs negative sign square sqrt rsqrt reciprocal exp expm1 log log1p sin cos tan asin acos atan sinh cosh tanh"
UNARY += " asinh atanh sigmoid erf erfc lgamma floor ceil round rint is_nan is_inf is_finite softplus softsign"
BINARY = "add subtract multiply divide floordiv floormod pow maximum minimum atan2 divide_no_nan multiply_no_nan xdivy"
BINARY += " xlogy xlog1py squared_difference less less_equal greater greater_equal equal not_equal"


@case
def floats():
    return each(
        FLOATS,
        lambda x: [getattr(tf.math, name)(x) for name in UNARY.split()],
        lambda x: [getattr(tf.math, name)(x, x[0] - 0.05) for name in BINARY.split()],
        lambda x: [f(x - 0.5) for f in (tf.nn.relu, tf.nn.relu6, tf.nn.elu, tf.nn.leaky_relu, tf.nn.softmax)],
        lambda x: [
            f(x, 1, True) for f in (tf.reduce_sum, tf.reduce_prod, tf.reduce_mean, tf.reduce_max, tf.reduce_min)
        ],
        lambda x: [tf.math.acosh(x + 1), tf.nn.log_softmax(x), tf.add_n([x, x, x]), tf.nn.bias_add(x, x[0]), x * 1],
        lambda x: [tf.reduce_all(x > 0.2), tf.reduce_any(x > 0.8, 0), tf.argmax(x, 1), tf.argmin(x, 0, tf.int32)],
        lambda x: [tf.cumsum(x, 1, True, True), tf.math.cumprod(x), tf.math.top_k(x, 2), tf.sort(x), tf.argsort(x)],
        lambda x: [tf.matmul(x, x, transpose_b=True), x[None] @ tf.transpose(x)[None], tf.einsum("ab,cb->ac", x, x)],
        lambda x: [tf.linalg.band_part(x, 1, 0), tf.linalg.inv(x[:, :3] + 3 * tf.eye(3)), tf.bitcast(x, tf.int32)],
        lambda x: [f(tf.signal.rfft(x)) for f in (tf.abs, tf.math.real, tf.math.imag, tf.math.conj)],
        lambda x: [tf.math.angle(tf.complex(x, x)), tf.debugging.check_numerics(x, "x"), tf.clip_by_value(x, 0.3, 0.6)],
        lambda x: [tf.histogram_fixed_width(x, [0.0, 1.0], 4), tf.raw_ops.Bucketize(input=x, boundaries=[0.3, 0.6])],
        lambda x: [tf.compat.v1.where(x[:, 0] > 0.5, x, -x), tf.where(x > 0.5, x, 0), tf.cast(x * 300, tf.int16)],
        lambda x: [tf.signal.stft(tf.reshape(x, [-1]), 4, 2), tf.math.reduce_std(x), tf.stop_gradient(x)],
    )


@case
def integers():
    bitwise = ["bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"]
    return each(
        INTEGERS,
        lambda x: [*(getattr(tf.bitwise, name)(x, 2) for name in bitwise), tf.bitwise.invert(x), x / 2],
        lambda x: [tf.truncatediv(-x, 3), tf.truncatemod(-x, 3), -x // 3, -x % 3, (x > 2) & (x < 7) | ~(x == 4)],
        lambda x: [getattr(tf.math, f"segment_{how}")(x, [0, 0, 1, 3, 3, 3]) for how in ("sum", "max", "min", "prod")],
        lambda x: [getattr(tf.math, f"unsorted_segment_{how}")(x, x % 3, 4) for how in ("sum", "max", "min", "prod")],
        lambda x: [tf.math.segment_mean(tf.cast(x, tf.float32), [0, 0, 1, 1, 1, 1]), tf.raw_ops.Add(x=x, y=x)],
        lambda x: [tf.math.bincount(x), tf.math.bincount(x, x), tf.math.bincount([x, x], axis=-1, binary_output=True)],
        lambda x: [
            x[: x[0]] != x,
            tf.raw_ops.Bincount(arr=x, size=9, weights=x),
            tf.unique(x),
            tf.unique_with_counts(x),
        ],
        lambda x: [tf.searchsorted(tf.sort(x), x, side) for side in ("left", "right")],
    )


@case
def shapes():
    scatters = [getattr(tf, f"tensor_scatter_nd_{how}") for how in ("update", "add", "sub", "max", "min")]
    return each(
        INTEGERS,
        lambda x: [
            x[1:4],
            x[::-2],
            x[x[0] % 3],
            x[x[1] % 3 :],
            x[None, ..., None],
            x[-1],
            tf.slice(x, [x[0] % 2], [3]),
        ],
        lambda x: [tf.reshape(x, [2, -1]), tf.squeeze(x[None, :, None]), tf.tile(x, [2]), tf.broadcast_to(x, [2, 6])],
        lambda x: [
            tf.stack([x, x + 1], 1),
            tf.unstack(x),
            tf.concat([x, x[:2]], 0),
            tf.split(x, 2),
            tf.split(x, [1, -1]),
        ],
        lambda x: [tf.pad(x, [[1, 2]], mode) for mode in ("CONSTANT", "REFLECT", "SYMMETRIC")],
        lambda x: [tf.pad(x, [[x[0], 0]], constant_values=3), tf.reverse(x, [0]), tf.roll(x, x[0], 0), tf.where(x > 4)],
        lambda x: [tf.gather(x, [[1], [0]]), tf.gather_nd(x, [[2]]), tf.boolean_mask(x, x > 4), tf.one_hot(x, 9)],
        lambda x: [tf.range(x[0]), tf.fill([x[0]], x[1]), tf.zeros_like(x[: x[0]]), tf.raw_ops.OnesLike(x=x)],
        lambda x: [tf.raw_ops.ZerosLike(x=x), tf.raw_ops.Rank(input=x), tf.size(x[: x[0]]), tf.shape_n([x[: x[0]], x])],
        lambda x: [tf.ensure_shape(x, [6]), tf.identity_n([x, x]), tf.repeat(x, x), tf.sequence_mask(x[:2])],
        lambda x: [tf.scatter_nd(x[:, None], x, [9]), *(f(x, [[1], [3]], x[:2]) for f in scatters)],
        lambda x: [tf.dynamic_partition(x, x % 2, 2), tf.dynamic_stitch([[1, 0], [2]], [x[:2], x[5:]])],
    )


@case
def ragged_and_sparse():
    def ragged(x):
        r = tf.RaggedTensor.from_row_lengths(x, [x[0] % 3, 0, 6 - x[0] % 3])
        ids = tf.RaggedTensor.from_value_rowids(x, tf.sort(x % 3))
        results = [r * 2, r.to_tensor(-1), r.to_tensor(shape=[2, 4]), r.to_sparse(), tf.gather(r, [2, 0]), r[:, 1:]]
        return [*results, ids.to_tensor(), tf.ragged.range(x[:2]), tf.reduce_sum(r, 1), tf.concat([r, r], 1), r[2]]

    def sparse(x):
        s = tf.sparse.from_dense(tf.reshape(x % 3, [2, 3]))
        results = [tf.sparse.transpose(s), tf.sparse.reshape(s, [3, -1]), tf.sparse.concat(1, [s, s])]
        filled = tf.sparse.fill_empty_rows(tf.sparse.retain(s, s.indices[:, 0] > 0), 7)
        hot = tf.compat.v1.sparse_to_dense(x, [9], 1, validate_indices=False)
        return [*results, tf.sparse.slice(s, [0, 1], [2, 2]), tf.sparse.to_dense(s, 5), *filled, hot]

    return each(INTEGERS, ragged, sparse).map(lambda *all_of_them: all_of_them)


@case
def texts():
    s = tf.strings
    table = tf.lookup.StaticVocabularyTable(tf.lookup.KeyValueTensorInitializer(["one", "a-b"], np.arange(2)), 3)
    return each(
        TEXTS,
        lambda t: [s.split(t), s.split([t, t], ",", 1), s.bytes_split(t), tf.compat.v1.string_split([t], ", ")],
        lambda t: [s.strip(t), s.lower(t), s.upper(t, "utf-8"), s.length(t, "UTF8_CHAR"), s.substr(t, 0, 3), t + "!"],
        lambda t: [s.regex_replace(t, r"(\w)a", r"\1"), s.regex_replace(t, tf.constant("e"), "", False)],
        lambda t: [s.regex_full_match(t, ".*a.*"), s.regex_full_match(t, tf.constant("a.b")), s.join([t, t], "-")],
        lambda t: [s.reduce_join(s.split(t), separator="_"), s.ngrams(s.split(t), [1, 2], pad_values="#")],
        lambda t: [s.to_hash_bucket_fast(t, 99), table.lookup(s.split(t)), table.size(), s.format("<{}>", s.length(t))],
        lambda t: [s.reduce_join(s.split([t, "", "x y"]), -1, separator="+"), s.split(t) == ["a-b", "c", "d"]],
        lambda t: [s.split(s.split([t, "", "a-b c"]), "-").to_tensor(), s.bytes_split(s.split([t, "xy"])).to_tensor()],
        lambda t: [s.unicode_split(t, "UTF-8"), s.unicode_encode(s.unicode_decode(t, "UTF-8"), "UTF-8")],
        lambda t: [
            s.to_number(s.as_string(s.length(t), width=3, fill="0")),
            tf.io.decode_base64(tf.io.encode_base64(t)),
        ],
        lambda t: [tf.io.decode_raw(t, tf.uint8), tf.io.decode_raw(t, tf.int16, False, 4)],
        lambda t: [
            tf.io.serialize_tensor(t),
            tf.reduce_sum(tf.io.parse_tensor(tf.io.serialize_tensor(s.length([t])), tf.int32)),
        ],
    )


@case
def sounds():
    with wave.open(data := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(np.arange(9, dtype=np.int16).tobytes())
    packed = [zlib.compress(data.getvalue())]
    return each(packed, lambda data: tf.audio.decode_wav(tf.io.decode_compressed(data, "ZLIB"), 1, 12))


@case
def keras_layers():
    layers = tf.keras.layers
    words = layers.TextVectorization(vocabulary=["one", "cat", "two"], output_sequence_length=4)
    bag = layers.TextVectorization(vocabulary=["one", "cat", "two"], output_mode="count")
    lookup = layers.StringLookup(vocabulary=TEXTS[2:], output_mode="one_hot")
    scale = tf.keras.Sequential([layers.Resizing(6, 6), layers.Rescaling(1 / 255)])
    pictures = Dataset.from_tensor_slices(PIXELS).batch(2).map(scale)
    return Dataset.zip(
        Dataset.from_tensor_slices(TEXTS).batch(3).map(lambda t: (words(t), bag(t), lookup(t))), pictures
    )


@tf.function
def halved(n):
    steps = 0
    while n > 1:
        n, steps = n // 2 if n % 2 == 0 else n + 1, steps + 1
    return steps


def grown(x):
    array = tf.TensorArray(tf.int32, 0, dynamic_size=True, infer_shape=False, element_shape=[None])
    for i in tf.range(x[0] % 3):
        array = array.write(i, x[: i + 1])
    return array.concat(), array.size()


@case
def control_flow():
    def checked(x):
        tf.debugging.assert_less(x[0], INTEGERS[:, 0].max())
        return tf.cond(x[1] > 4, lambda: tf.debugging.check_numerics(1.0 / tf.cast(x[2], tf.float32), "x"), lambda: 0.0)

    return each(
        INTEGERS,
        lambda x: [halved(x[0]), tf.switch_case(x[1] - 3, [lambda: x, lambda: -x, lambda: x[:2]])],
        lambda x: [tf.map_fn(lambda n: n * x[0], x), tf.map_fn(lambda n: tf.fill([2], n), x[: x[0] - 1])],
        lambda x: [tf.scan(lambda a, b: a + b, x), tf.TensorArray(tf.int32, 6).unstack(x).gather([4, 1])],
        tf.function(grown),
        lambda x: tf.switch_case(x[2] % 2, [lambda: checked(x), lambda: 1.0]),
        checked,
    )


@case
def stateless_draws():
    r = tf.random
    return each(
        INTEGERS[:, :2],
        lambda s: [r.stateless_uniform([3], s, 2, 5), r.stateless_uniform([3], s, 2, 50, tf.int64), r.split(s)],
        lambda s: [r.stateless_normal([5], s), r.stateless_categorical([[0.0, 1.0, 0.5]], 9, s), r.fold_in(s, 3)],
        lambda s: [
            tf.image.stateless_random_flip_left_right(PIXELS[0], s),
            tf.image.stateless_random_flip_up_down(PIXELS, s),
        ],
        lambda s: [tf.image.stateless_sample_distorted_bounding_box([90, 70, 3], [[[0.2, 0.1, 0.6, 0.7]]], s)],
        lambda s: [tf.image.stateless_random_crop(PIXELS[0], [4, 4, 3], s)],
    )


@case(tolerance=2e-3)
def pictures():
    i = tf.image

    def changed(x):
        f = i.convert_image_dtype(x, tf.float32)
        return [
            *(i.resize(x, [5, 7], how) for how in ("bilinear", "nearest", "area", "lanczos3", "gaussian")),
            *(i.resize(x, tf.shape(x)[:2] // 2, how, antialias=True) for how in ("bilinear", "bicubic")),
            *(tf.compat.v1.image.resize(x, [20, 9], how, corners) for how in (0, 1) for corners in (False, True)),
            *(i.resize(f, [5, 7], "bicubic"), i.resize_with_pad(x, 8, 8), i.resize_with_crop_or_pad(x, 8, 20)),
            *(i.central_crop(x, 0.5), i.flip_left_right(x), i.flip_up_down(f), i.rot90(x), i.rgb_to_grayscale(f)),
            *(
                i.adjust_contrast(f, 1.5),
                i.adjust_hue(f, 0.1),
                i.adjust_saturation(f, 0.5),
                i.adjust_brightness(x, 0.1),
            ),
            *(i.hsv_to_rgb(i.rgb_to_hsv(f)), i.per_image_standardization(x), i.adjust_jpeg_quality(x, 70)),
            tf.nn.depthwise_conv2d(f[None], FLOATS[:2, :, :3, None], [1] * 4, "SAME"),
            i.extract_patches(x[None], [1, 3, 3, 1], [1, 2, 2, 1], [1] * 4, "VALID"),
            i.crop_and_resize(f[None], [[0.1, 0.2, 0.9, 0.7]], [0], [4, 4]),
        ]

    return each(
        [tf.io.encode_jpeg(pixels).numpy() for pixels in PIXELS], lambda data: changed(tf.io.decode_jpeg(data, 3))
    )


@case
def decoders():
    image = pytest.importorskip("PIL.Image").fromarray(PIXELS[0])

    def saved(format):
        image.save(data := io.BytesIO(), format, **({"subsampling": 0} if format == "JPEG" else {}))
        return [data.getvalue()]

    return Dataset.zip(
        each(
            saved("PNG"),
            tf.io.decode_png,
            lambda data: tf.io.decode_image(data, 3, tf.float32, expand_animations=False),
        ),
        each(
            saved("JPEG"),
            tf.io.extract_jpeg_shape,
            tf.io.is_jpeg,
            lambda d: tf.io.decode_and_crop_jpeg(d, [1, 2, 5, 6]),
        ),
        each(saved("BMP"), tf.io.decode_bmp),
        each(saved("GIF"), tf.io.decode_gif, tf.io.decode_image),
    )


@pytest.mark.parametrize("name", CASES)
def test_a_translation_gives_what_tensorflow_does(both, name):
    make, tolerance = CASES[name]
    real, ours = both(make)
    # After an error, what TensorFlow gives depends on the stages that it has fused.
    wanted, found = (outcomes(iter(each), go_on=name == "failures_in_groups") for each in (real, ours))
    assert any(isinstance(element, list) for element in wanted)
    assert [each if isinstance(each, str) else len(each) for each in found] == [
        each if isinstance(each, str) else len(each) for each in wanted
    ]
    for one, other in zip(found, wanted):
        for place, (a, b) in enumerate(() if isinstance(one, str) else zip(one, other)):
            assert (place, a.dtype, a.shape) == (place, b.dtype, b.shape)
            if a.dtype.kind in "fc":
                np.testing.assert_allclose(a, b, rtol=1e-5, atol=tolerance, err_msg=f"array {place}")
            else:
                np.testing.assert_array_equal(a, b, err_msg=f"array {place}")


DRAWS = {
    "uniform": lambda: tf.random.uniform([], 1, 3),
    "integers": lambda: tf.random.uniform([], 2, 9, tf.int32),
    "normal": lambda: tf.random.normal([], 1, 2),
    "truncated": lambda: tf.random.truncated_normal([]),
    "shuffle": lambda: tf.random.shuffle(tf.range(5))[0],
    "categorical": lambda: tf.random.categorical([[0.0, 1.0]], 1)[0, 0],
    "gamma": lambda: tf.random.gamma([], 2.0, 3.0),
    "poisson": lambda: tf.random.poisson([], 3.0),
    "case": lambda: tf.switch_case(tf.random.uniform([], 0, 2, tf.int32), [lambda: tf.random.uniform([]), lambda: 2.0]),
    "loop": tf.function(lambda: tf.reduce_sum(tf.map_fn(lambda x: x * tf.random.uniform([]), tf.ones(3)))),
    "flip": lambda: tf.image.random_flip_left_right(PIXELS[0])[0, 0, 0],
    "box": lambda: tf.image.sample_distorted_bounding_box([40, 50, 3], [[[0.2, 0.2, 0.6, 0.6]]]).size[0],
}


@pytest.mark.parametrize("seed", [None, 1])
def test_stateful_draws_have_tensorflows_distributions_and_are_independent(both, seed):
    def make():
        tf.random.set_seed(seed)
        draw = lambda *row: (*row, [tf.cast(each(), tf.float32) for each in DRAWS.values()])  # noqa: E731
        return Dataset.range(600).map(draw, AUTO).map(draw, AUTO).batch(600)

    real, ours = both(make)
    (_, wanted, _), (_, first, second), (_, again, _) = (outcomes(iter(each))[0] for each in (real, ours, ours))
    assert (abs(first.mean(0) - wanted.mean(0)) < 0.35 * wanted.std(0)).all()
    np.testing.assert_allclose(first.std(0), wanted.std(0), rtol=0.35)
    correlations = np.corrcoef(np.hstack([first, second, again]).T)
    assert abs(correlations - np.eye(len(correlations))).max() < 0.25


def test_take_and_skip_of_a_shuffle_are_no_split_as_in_tensorflow(both):
    def make():
        rows = Dataset.range(100).apply(tf.data.experimental.shuffle_and_repeat(100, 1)).shuffle(100)
        return rows.take(50).concatenate(rows.skip(50)).batch(100)

    [[numbers]] = outcomes(iter(both(make)[1]))
    assert len(numbers) == 100 and len(set(numbers)) < 100


def test_unseeded_datasets_change_with_each_pass_where_tensorflows_do(both):
    def make():
        inside = Dataset.range(1).flat_map(lambda _: Dataset.range(50).shuffle(50))
        fixed = Dataset.range(50).shuffle(50, reshuffle_each_iteration=False)
        return Dataset.zip(Dataset.random(), Dataset.random(rerandomize_each_iteration=True), inside, fixed).batch(50)

    for dataset in both(make):
        [first], [second] = outcomes(iter(dataset)), outcomes(iter(dataset))
        assert list(map(np.array_equal, first, second)) == [True, False, False, True]


def numbers(function):
    return Dataset.range(4).map(function)


def with_variable():
    variable = tf.Variable(1, dtype=tf.int64)
    return numbers(lambda n: n + variable)


def with_mutable_table():
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, -1)
    return numbers(table.lookup)


def with_seeded_shuffle_captured():
    rows = Dataset.range(4).shuffle(4, 1)
    return Dataset.range(2).flat_map(lambda _: rows)


REFUSED = [
    (with_variable, "Variable"),
    (with_mutable_table, "table that can change"),
    (with_seeded_shuffle_captured, "seeded shuffle"),
    (lambda: numbers(lambda n: tf.numpy_function(abs, [n], tf.int64)), "Python code"),
    (lambda: Dataset.from_generator(itertools.count, tf.int64), "from_generator"),
    (lambda: numbers(lambda n: tf.math.digamma(float(n))), "Digamma"),
    (lambda: numbers(lambda n: tf.io.decode_jpeg(tf.as_string(n), try_recover_truncated=True)), "try_recover"),
    (lambda: numbers(lambda n: tf.random.gamma([], 1.0, seed=1)), "seeded random"),
    (lambda: numbers(lambda n: tf.random.stateless_truncated_normal([], [n, n])), "StatelessTruncatedNormal"),
    (lambda: numbers(lambda n: tf.reduce_sum(FLOATS, n)), "axis"),
    (lambda: numbers(lambda n: tf.strings.regex_replace(tf.as_string(n), "1", r"\3")), "cannot translate"),
    (lambda: Dataset.range(4).flat_map(lambda n: Dataset.range(n).shuffle(3, 1)), "shuffle with a seed"),
    (lambda: Dataset.range(4).flat_map(lambda n: Dataset.range(n).cache()), "makes a cache"),
    (lambda: Dataset.range(4).cache("file"), "cache file"),
    (lambda: failing().batch(2).ignore_errors(), "ignores errors"),
    (lambda: tf.data.TFRecordDataset(records()).ignore_errors(), "damage"),
    (lambda: tf.data.TextLineDataset("ram://lines"), "not local"),
]


@pytest.mark.parametrize(("make", "reason"), REFUSED, ids=[reason for _, reason in REFUSED])
def test_what_would_differ_is_refused_with_its_reason(both, make, reason):
    with pytest.raises(Untranslatable, match=reason):
        both(make)


def test_a_function_that_would_be_slower_falls_back_unless_strict(both, installed):
    def make():
        return runs().map(lambda run: functools.reduce(lambda values, _: tf.unique(values + 1).y, range(12), run))

    with installed(strict=False), pytest.raises(Untranslatable, match="more slowly"):
        translated(stage_of(make()._variant_tensor))
    assert outcomes(iter(both(make)[1]))[0][0].tolist() == [12, 13, 14]


def test_every_operation_has_a_case(request):
    if sum(item.module is request.module for item in request.session.items) < len(CASES) + len(REFUSED):
        pytest.skip("it needs the cases above to have run")
    assert not " ".join(sorted(set(operations.OPERATIONS) - used))
