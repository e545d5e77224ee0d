"""tf.data, tuned as its performance guide advises. `dropin_*` are written as tutorials write them."""

import tensorflow as tf

AUTO = tf.data.AUTOTUNE
TEXT = {"input": tf.io.FixedLenFeature([800], tf.int64), "class": tf.io.FixedLenFeature([], tf.int64)}
TABLE = {"label": tf.io.FixedLenFeature([], tf.int64)}
TABLE |= {f"I{i}": tf.io.FixedLenFeature([], tf.float32) for i in range(13)}
TABLE |= {f"C{i}": tf.io.FixedLenFeature([], tf.int64) for i in range(26)}
IMAGE = {"image": tf.io.FixedLenFeature([], tf.string), "label": tf.io.FixedLenFeature([], tf.int64)}


def parsed(records, features, batch):
    def parse(serialized):
        return tf.io.parse_example(serialized, features)

    return records.batch(batch).map(parse, num_parallel_calls=AUTO).prefetch(AUTO)


def text(job):
    return parsed(tf.data.TFRecordDataset(job.files("text-*"), buffer_size=1 << 20), TEXT, 256)


def text_shuffled(job):
    """A 10,000-row buffer: an easier job than the full shuffle that feedline is held to."""
    return parsed(tf.data.TFRecordDataset(job.files("text-*"), buffer_size=1 << 20).shuffle(10_000), TEXT, 256)


def table(job):
    return parsed(tf.data.TFRecordDataset(job.files("table-*"), buffer_size=1 << 20), TABLE, 1024)


def gzip(job):
    def one_file(name):
        return tf.data.TFRecordDataset(name, "GZIP", buffer_size=1 << 20).batch(256)

    batches = tf.data.Dataset.from_tensor_slices(job.files("gzip-*")).interleave(one_file, 2, num_parallel_calls=2)
    return batches.map(lambda records: tf.io.parse_example(records, TEXT), num_parallel_calls=AUTO).prefetch(AUTO)


def gzip_whole(job):
    return parsed(tf.data.TFRecordDataset(job.files("whole.*"), "GZIP", buffer_size=1 << 20), TEXT, 256)


def gzip_rank(job):
    """One rank of eight takes its own file, and no rows move between ranks: an easier job than feedline's."""
    records = tf.data.TFRecordDataset(job.files("gzip-*")[0], "GZIP", buffer_size=1 << 20)
    return parsed(records.shuffle(10_000), TEXT, 256)


def long_records(job):
    features = {"wave": tf.io.FixedLenFeature([1 << 18], tf.float32), "label": tf.io.FixedLenFeature([], tf.int64)}
    return parsed(tf.data.TFRecordDataset(job.files("long-*"), buffer_size=1 << 20), features, 8)


def rows(job):
    return text(job).unbatch().prefetch(AUTO)


def csv(job):
    defaults = [tf.constant([], feature.dtype) for feature in TABLE.values()]

    def parse(lines):
        return dict(zip(TABLE, tf.io.decode_csv(lines, defaults)))

    lines = tf.data.TextLineDataset(job.files("table.csv")).skip(1)
    return lines.batch(1024).map(parse, num_parallel_calls=AUTO).prefetch(AUTO)


def images(job):
    def augment(record):
        row = tf.io.parse_single_example(record, IMAGE)
        begin, size, _ = tf.image.sample_distorted_bounding_box(
            tf.io.extract_jpeg_shape(row["image"]), tf.zeros([1, 0, 4]), min_object_covered=0,
            aspect_ratio_range=(3 / 4, 4 / 3), area_range=(0.08, 1), use_image_if_no_bounding_boxes=True,
        )  # fmt: skip
        crop = tf.io.decode_and_crop_jpeg(row["image"], tf.concat([begin[:2], size[:2]], 0), channels=3)
        image = tf.image.random_flip_left_right(tf.image.resize(crop, (224, 224)))
        return {"image": (image - job.mean) / job.std, "label": row["label"]}

    records = tf.data.TFRecordDataset(job.files("images-*"), buffer_size=1 << 20)
    return records.map(augment, num_parallel_calls=AUTO).batch(64).prefetch(AUTO)


def write_tfrecord(job):
    columns = job.text_columns()

    def write():
        with tf.io.TFRecordWriter(job.output("out.tfrecord")) as writer:
            for ids, label in zip(columns["input"], columns["class"]):
                example = tf.train.Example()
                example.features.feature["input"].int64_list.value.extend(ids.tolist())
                example.features.feature["class"].int64_list.value.append(label)
                writer.write(example.SerializeToString())

    return write


def dropin_tf_text(job):
    records = tf.data.TFRecordDataset(job.files("text-*"))
    return records.map(lambda record: tf.io.parse_single_example(record, TEXT)).shuffle(1000).batch(256)


def dropin_tf_images(job):
    def load(record):
        row = tf.io.parse_single_example(record, IMAGE)
        image = tf.image.resize(tf.io.decode_jpeg(row["image"], channels=3), (224, 224))
        return {"image": (image - job.mean) / job.std, "label": row["label"]}

    return tf.data.TFRecordDataset(job.files("images-*")).map(load, num_parallel_calls=AUTO).batch(64)


# The field workloads: the shapes that training jobs have.

CLICK = {"label": tf.io.FixedLenFeature([], tf.int64), "history": tf.io.RaggedFeature(tf.int64)}
CLICK |= {f"I{i}": tf.io.FixedLenFeature([], tf.float32, 0) for i in range(13)}
CLICK |= {f"C{i}": tf.io.FixedLenFeature([], tf.string, "") for i in range(26)}
IDS = {"ids": tf.io.RaggedFeature(tf.int64)}


def in_batches(records, batch, work):
    return records.batch(batch).map(work, num_parallel_calls=AUTO).prefetch(AUTO)


def reading(job, pattern):
    return tf.data.TFRecordDataset(job.files(pattern), buffer_size=1 << 20)


def parsed_ids(batch):
    return tf.io.parse_example(batch, IDS)["ids"]


def tokens(job):
    return in_batches(reading(job, "tokens-*"), 64, lambda batch: {"ids": parsed_ids(batch).to_tensor()})


def buckets(job):
    pages = reading(job, "tokens-*").map(parsed_ids, num_parallel_calls=AUTO)
    batches = pages.bucket_by_sequence_length(tf.size, list(job.boundaries), [64] * (len(job.boundaries) + 1))
    return batches.map(lambda ids: {"ids": ids}).prefetch(AUTO)


def packed(job):
    """A buffer for a shuffle, and no segment ids or positions: an easier job than feedline's."""
    runs = in_batches(reading(job, "tokens-*").shuffle(10_000), 256, lambda batch: parsed_ids(batch).flat_values)
    lines = runs.rebatch(16 * 2048, drop_remainder=True)
    return lines.map(lambda ids: {"ids": tf.reshape(ids, [16, 2048])}).prefetch(AUTO)


def featurised(row):
    row |= {f"I{i}": tf.math.log1p(row[f"I{i}"]) for i in range(13)}
    row |= {f"C{i}": tf.strings.to_hash_bucket_fast(row[f"C{i}"], 10**6) for i in range(26)}
    return row


def clicks(job):
    def work(batch):
        row = featurised(tf.io.parse_example(batch, CLICK))
        return row | {"history": row["history"].to_tensor()}

    return in_batches(reading(job, "clicks-*"), 1024, work)


def clips(job):
    def work(batch):
        context = {"label": tf.io.FixedLenFeature([], tf.int64)}
        steps = {"frames": tf.io.FixedLenSequenceFeature([64], tf.float32)}
        row, lists, _ = tf.io.parse_sequence_example(batch, context, steps)
        return row | lists

    return in_batches(reading(job, "clips-*"), 32, work)


def thumbnails(job):
    def augment(record):
        row = tf.io.parse_single_example(record, IMAGE)
        image = tf.pad(tf.reshape(tf.io.decode_raw(row["image"], tf.uint8), [32, 32, 3]), [[4, 4], [4, 4], [0, 0]])
        image = tf.image.random_flip_left_right(tf.image.random_crop(image, [32, 32, 3]))
        return {"image": (tf.cast(image, tf.float32) - job.mean) / job.std, "label": row["label"]}

    return reading(job, "thumbnails-*").shuffle(10_000).map(augment, num_parallel_calls=AUTO).batch(128).prefetch(AUTO)


def dropin_tf_clicks(job):
    def work(record):
        row = featurised(tf.io.parse_single_example(record, CLICK | {"history": tf.io.VarLenFeature(tf.int64)}))
        return row | {"history": tf.sparse.to_dense(row["history"])}

    records = tf.data.TFRecordDataset(job.files("clicks-*"))
    return records.map(work, num_parallel_calls=AUTO).padded_batch(1024).prefetch(AUTO)


dropin_tf_thumbnails = thumbnails
