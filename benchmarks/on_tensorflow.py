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
