"""Large elements are calculated, joined and padded straight into the batch. NumPy gives the answers."""

import numpy as np
import pytest

import feedline as fl
import feedline.compat.tensorflow as tf

WIDTH, MOST = 512, 60


def videos(lengths):
    rng = np.random.default_rng(0)
    return [rng.integers(0, 256, (length, WIDTH), np.uint8) for length in lengths]


def serialized(frames, context=None):
    steps = [tf.train.Feature(bytes_list=tf.train.BytesList(value=[frame.tobytes()])) for frame in frames]
    lists = tf.train.FeatureLists(feature_list={"rgb": tf.train.FeatureList(feature=steps)} if len(frames) else {})
    return tf.train.SequenceExample(context=context, feature_lists=lists).SerializeToString()


def strings(record, **options):
    wanted = {"rgb": tf.io.FixedLenSequenceFeature([], tf.string, **options)}
    return tf.io.parse_single_sequence_example(record, None, wanted)[1]["rgb"]


def decoded(clips):
    records = tf.data.Dataset.from_tensor_slices(list(map(serialized, clips)))
    return records.map(lambda record: tf.reshape(tf.io.decode_raw(strings(record), tf.uint8), [-1, WIDTH]))


def floats(x):
    return tf.cast(x, tf.float32)


def filled_up(x):
    return tf.concat([x, tf.fill([MOST - tf.shape(x)[0], WIDTH], 7.0)], 0)


def padded_up(x):
    return np.pad(x, [(0, MOST - len(x)), (0, 0)], constant_values=7)


def read_twice(x):
    x = floats(x) * 2
    return filled_up(x + 1), filled_up(x)


def one_tensor_twice(x):
    x = filled_up(floats(x))
    return x, x[None], tf.transpose(x), x - 1


RAMP = np.arange(WIDTH, dtype=np.float32)
CASES = {
    "chain": (lambda x: [filled_up(3 - floats(x) / 4 * RAMP)], lambda x: [padded_up(3 - x / 4 * RAMP)]),
    "sliced": (lambda x: [(floats(x) + 1)[2:40, ::2]], lambda x: [(x + 1)[2:40, ::2]]),
    "broadcast then sliced": (lambda x: [(floats(x) + RAMP)[:40, 1:]], lambda x: [(x + RAMP)[:40, 1:]]),
    "clipped": (
        lambda x: [tf.clip_by_value(floats(x), *bounds)[:40] for bounds in ((9, 99), (99, 9))],
        lambda x: [x.clip(9, 99)[:40], np.full((40, WIDTH), 99)],
    ),
    "side by side": (
        lambda x: [tf.concat([filled_up(floats(x) - 1), filled_up(-floats(x))], -1)],
        lambda x: [np.hstack([padded_up(x - 1), padded_up(-x)])],
    ),
    "padded": (
        lambda x: [tf.pad(floats(x) * 2, [[1, MOST - tf.shape(x)[0]], [2, 0]], constant_values=7)],
        lambda x: [np.pad(x * 2, [(1, MOST - len(x)), (2, 0)], constant_values=7)],
    ),
    "stacked": (
        lambda x: [tf.stack([filled_up(floats(x)), filled_up(floats(x) * 3)])],
        lambda x: [np.stack([padded_up(x), padded_up(x * 3)])],
    ),
    "integers": (lambda x: [(x + 200)[:40], x[:40] / 2], lambda x: [(x[:40] + 200) % 256, x[:40] / 2]),
    "read twice": (read_twice, lambda x: [padded_up(x * 2 + 1), padded_up(x * 2)]),
    "one tensor twice": (one_tensor_twice, lambda x: [y := padded_up(x), y[None], y.T, y - 1]),
}


@pytest.mark.parametrize("lengths", [[50] * 40, [*range(40, 60)] * 2], ids=["even", "uneven"])
@pytest.mark.parametrize("case", CASES)
def test_batches_have_the_values_and_their_own_memory(case, lengths):
    ours, theirs = CASES[case]
    clips = videos(lengths)
    dataset = decoded(clips).map(lambda x: tuple(each[None] for each in ours(x))).unbatch().batch(16)
    expected = list(map(np.stack, zip(*(theirs(clip.astype(np.float32)) for clip in clips))))
    for _ in range(2):
        batches = list(dataset.as_numpy_iterator())
        for column, wanted in zip(zip(*batches), expected, strict=True):
            np.testing.assert_array_equal(np.concatenate(column), wanted)
        assert not any(np.shares_memory(batch[0], other) for batch in batches for other in batch[1:])


def test_a_shape_may_change_after_many_rows():
    clips = videos([50] * 30 + [25, 100] * 5 + [50] * 8)
    rows = decoded(clips).map(lambda x: tf.concat([floats(x) * 2, floats(x)], 0))
    for start, batch in zip(range(0, len(clips), 8), rows.padded_batch(8).as_numpy_iterator(), strict=True):
        for found, clip in zip(batch, clips[start:]):
            np.testing.assert_array_equal(found[: 2 * len(clip)], np.vstack([clip * 2.0, clip]))
            assert not found[2 * len(clip) :].any()


def test_a_row_that_is_too_long_to_pad_fails_alone():
    clips = videos([50] * 20 + [MOST + 1] + [45] * 20)
    rows = decoded(clips).map(lambda x: tf.pad(floats(x), [[0, MOST - tf.shape(x)[0]], [0, 0]], constant_values=7))
    with pytest.raises(tf.errors.InvalidArgumentError):
        list(rows)
    with pytest.warns(fl.errors.FeedlineWarning, match="skipped a row"):
        found = np.concatenate(list(rows.ignore_errors().batch(8).as_numpy_iterator()))
    np.testing.assert_array_equal(found, [padded_up(clip) for clip in clips if len(clip) <= MOST])


def test_a_feature_list_is_not_confused_with_the_context():
    context = tf.train.Features(feature={"rgb": tf.train.Feature(bytes_list=tf.train.BytesList(value=[b"context"]))})
    for clips in (videos([2, 3, 1] * 5), videos([2, 0, 1] * 5), videos([0] * 5)):
        records = tf.data.Dataset.from_tensor_slices([serialized(clip, context) for clip in clips])
        found = records.map(lambda record: strings(record, allow_missing=True)).as_numpy_iterator()
        assert [row.tolist() for row in found] == [[frame.tobytes() for frame in clip] for clip in clips]


@pytest.mark.parametrize("length", [200, 255, 256, 400])
def test_spectra_of_many_frames(length):
    frames = np.random.default_rng(0).normal(size=(3, 150, 255)).astype(np.float32)
    expected = np.fft.rfft(frames.astype(np.float64), length)
    np.testing.assert_allclose(tf.signal.rfft(frames, [length]).numpy(), expected, atol=1e-4)


def test_clips_are_cut_or_padded_to_the_desired_samples_and_channels():
    rng = np.random.default_rng(0)
    clips = [rng.integers(-999, 999, (80 + number, 1 + number % 3)) / 2**15 for number in range(40)]
    files = [tf.audio.encode_wav(clip.astype(np.float32), 8000 + len(clip)).numpy() for clip in clips]
    rows = tf.data.Dataset.from_tensor_slices(files).map(lambda file: tuple(tf.audio.decode_wav(file, 2, 100)))
    for (audio, rate), clip in zip(rows.as_numpy_iterator(), clips, strict=True):
        stereo = clip[:100, [0, min(1, clip.shape[1] - 1)]]
        np.testing.assert_array_equal(audio, np.pad(stereo, [(0, 100 - len(stereo)), (0, 0)]))
        assert rate == 8000 + len(clip)
