"""A plain Keras program: a small model on click records. Its argument is a folder, where it writes them if absent."""

import json
import sys
import time
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

FILES, ROWS, EPOCHS, BATCH, IDS = 4, 50_000, 3, 512, 1000
FEATURES = {
    "counts": tf.io.FixedLenFeature([13], tf.float32),
    "ids": tf.io.FixedLenFeature([26], tf.int64),
    "clicked": tf.io.FixedLenFeature([1], tf.float32),
}


def write(path, seed):
    rng = np.random.default_rng(seed)
    counts, ids = rng.exponential(10, (ROWS, 13)), rng.integers(1 << 30, size=(ROWS, 26))
    clicks = counts[:, :1] + rng.normal(0, 3, (ROWS, 1)) > counts[:, 1:2]
    unfinished = path.with_suffix(".partial")
    with tf.io.TFRecordWriter(str(unfinished)) as writer:
        for row in zip(counts.tolist(), ids.tolist(), clicks.astype(float).tolist()):
            example = tf.train.Example()
            features = example.features.feature
            features["counts"].float_list.value[:], features["ids"].int64_list.value[:] = row[:2]
            features["clicked"].float_list.value[:] = row[2]
            writer.write(example.SerializeToString())
    unfinished.rename(path)


def parse(record):
    row = tf.io.parse_single_example(record, FEATURES)
    return {"counts": tf.math.log1p(row["counts"]), "ids": row["ids"] % IDS}, row["clicked"]


def build_model():
    counts, ids = keras.Input((13,), name="counts"), keras.Input((26,), dtype="int64", name="ids")
    embedded = keras.layers.GlobalAveragePooling1D()(keras.layers.Embedding(IDS, 4)(ids))
    hidden = keras.layers.Dense(32, activation="relu")(keras.layers.Concatenate()([counts, embedded]))
    model = keras.Model({"counts": counts, "ids": ids}, keras.layers.Dense(1)(hidden))
    model.compile(keras.optimizers.SGD(0.05), keras.losses.BinaryCrossentropy(from_logits=True))
    return model


def main():
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"clicks-{number}.tfrecord" for number in range(FILES)]
    for number, path in enumerate(paths):
        if not path.exists():
            write(path, number)
    keras.utils.set_random_seed(0)
    model = build_model()
    start = time.perf_counter()
    records = tf.data.TFRecordDataset(list(map(str, paths))).shuffle(10_000)
    batches = records.map(parse, tf.data.AUTOTUNE).batch(BATCH).prefetch(tf.data.AUTOTUNE)
    loss = model.fit(batches, epochs=EPOCHS, shuffle=False, verbose=0).history["loss"][-1]
    print(json.dumps({"seconds": time.perf_counter() - start, "rows": FILES * ROWS * EPOCHS, "loss": loss}))


if __name__ == "__main__":
    main()
