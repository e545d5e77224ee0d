"""Writes a TensorFlow Datasets folder without that package. tests/real_frameworks checks that the real one reads it."""

import json

import numpy as np

from tests.support.example_messages import example, floats, ints, texts
from tests.support.image_files import picture
from tests.support.tfrecord_frames import framed

_PACKAGE = "tensorflow_datasets.core.features."
CLASSES = "cat", "dog", "bird"


def _shape(shape):
    return {"dimensions": [str(-1 if axis is None else axis) for axis in shape]}


def features_dict(features):
    return {"pythonClassName": _PACKAGE + "features_dict.FeaturesDict", "featuresDict": {"features": features}}


def sequence(feature, length=-1):
    content = {"feature": feature, "length": str(length)}
    return {"pythonClassName": _PACKAGE + "sequence_feature.Sequence", "sequence": content}


def tensor(dtype, shape=(), encoding="none", **more):
    content = {"shape": _shape(shape), "dtype": dtype, "encoding": encoding, **more}
    return {"pythonClassName": _PACKAGE + "tensor_feature.Tensor", "tensor": content}


def class_label(count):
    return {"pythonClassName": _PACKAGE + "class_label_feature.ClassLabel", "classLabel": {"numClasses": str(count)}}


def image():
    content = {"shape": _shape((None, None, 3)), "dtype": "uint8"}
    return {"pythonClassName": _PACKAGE + "image_feature.Image", "image": content}


def text():
    return {"pythonClassName": _PACKAGE + "text_feature.Text", "text": {}}


def _feature(value):
    if isinstance(value, bytes | str):
        value = [value]
    if isinstance(value, list) and value and isinstance(value[0], bytes | str):
        return texts(*(item.encode() if isinstance(item, str) else item for item in value))
    values = np.asarray(value)
    return (floats if values.dtype.kind == "f" else ints)(*values.ravel().tolist())


def write_folder(folder, features, splits, labels=None, name="pets", **info):
    """`splits` has a list of shards for each name. A shard is a list of rows, each with the keys that are stored."""
    folder.mkdir(parents=True, exist_ok=True)
    for split, shards in splits.items():
        for number, rows in enumerate(shards):
            payloads = [example(**{key: _feature(value) for key, value in row.items()}) for row in rows]
            (folder / f"{name}-{split}.tfrecord-{number:05}-of-{len(shards):05}").write_bytes(framed(payloads))
    listed = [{"name": split, "shardLengths": [str(len(rows)) for rows in shards]} for split, shards in splits.items()]
    info = {"name": name, "version": "1.0.0", "fileFormat": "tfrecord", "splits": listed} | info
    (folder / "dataset_info.json").write_text(json.dumps(info, indent=2))
    (folder / "features.json").write_text(json.dumps(features_dict(features), indent=2))
    for feature, names in (labels or {}).items():
        (folder / f"{feature}.labels.txt").write_text("\n".join(names) + "\n", "utf-8")
    return folder


def pet(number):
    boxes = np.full((number % 3, 4), number / 128, np.float32)
    encoded = picture(("red", "green", "blue")[number % 3])
    return {"id": number, "image": encoded, "label": number % 3, "name": f"pet {number}", "objects/bbox": boxes}


def write_pets(folder, train=(14, 13, 13), test=(10,)):
    """The ids count from 0 through the train split, and on through the test split."""
    numbers = iter(range(sum(train) + sum(test)))
    sizes = {"train": train, "test": test}
    splits = {split: [[pet(next(numbers)) for _ in range(size)] for size in own] for split, own in sizes.items()}
    features = {"id": tensor("int64"), "image": image(), "label": class_label(3), "name": text()}
    features["objects"] = sequence(features_dict({"bbox": tensor("float32", (4,))}))
    return write_folder(folder, features, splits, {"label": CLASSES})
