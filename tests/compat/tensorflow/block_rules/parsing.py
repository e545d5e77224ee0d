import numpy as np

import feedline.compat.tensorflow as tf

io = tf.io


def ints(rng, count):
    return {"int64_list": {"value": rng.integers(-300, 300, count)}}


def record(rng):
    features = {"pair": ints(rng, 2), "any": ints(rng, 2 * rng.integers(4))}
    if rng.random() < 0.6:
        features["word"] = {"bytes_list": {"value": [rng.bytes(rng.integers(5))]}}
    steps = {"steps": {"feature": [ints(rng, 2) for _ in range(rng.integers(3))]}}
    message = tf.train.SequenceExample(context={"feature": features}, feature_lists={"feature_list": steps})
    return message.SerializeToString()


def batch_of(make):
    return lambda rng: np.array([make(rng) for _ in range(3)], object)


def dense(wire):
    return io.parse_example(
        wire,
        {
            "pair": io.FixedLenFeature([2, 1], tf.int64),
            "word": io.FixedLenFeature([], tf.string, "none"),
            "any": io.FixedLenSequenceFeature([2], tf.int64, allow_missing=True, default_value=-1),
        },
    )


def sparse(wire):
    found = io.parse_example(wire, {"any": io.VarLenFeature(tf.int64), "word": io.VarLenFeature(tf.string)})
    return tuple((each.indices, each.values, each.dense_shape) for each in found.values())


def feature_lists(wire):
    return io.parse_sequence_example(wire, None, {"steps": io.FixedLenSequenceFeature([2], tf.int64)})[1:]


def required(wire):
    return io.parse_example(wire, {"word": io.FixedLenFeature([], tf.string)})


def line(rng):
    return ",".join(
        rng.choice(each) for each in (["1", " -7", ""], ["2.5", "1e3", ""], ["a", "", "b", '"c,d"'])
    ).encode()


def csv(text):
    return io.decode_csv(text, [0, 0.5, "none"])


def raw(data):
    return io.decode_raw(data, tf.int16, little_endian=False), io.decode_raw(data, tf.uint8, fixed_length=3)


def raw_frames(frames):
    return io.decode_raw(frames, tf.int16)


def hashed(wire):
    word = io.parse_example(wire, {"word": io.FixedLenFeature([], tf.string, "none")})["word"]
    return tf.strings.to_hash_bucket_fast(word, 1000), io.decode_raw(word, tf.uint8, fixed_length=2), word


def raw_words(wire):
    return io.decode_raw(io.parse_example(wire, {"word": io.FixedLenFeature([], tf.string, "none")})["word"], tf.uint8)


def base64(data):
    return io.encode_base64(data), io.decode_base64(io.encode_base64(data, pad=True))


MAKERS = [
    *((function, record) for function in (dense, sparse, feature_lists, required, hashed, raw_words)),
    (csv, line),
    (raw, lambda rng: rng.bytes(4)),
    (raw, lambda rng: rng.bytes(2 * rng.integers(3))),
    (base64, lambda rng: rng.bytes(rng.integers(6))),
]
CASES = [*MAKERS, *((function, batch_of(make)) for function, make in MAKERS)]
CASES += [(raw_frames, lambda rng: np.array([rng.bytes(4) for _ in range(rng.integers(1, 4))], object))]
