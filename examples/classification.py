"""Train a tiny image classifier on a TensorFlow Datasets folder, with RandAugment, MixUp and CutMix.

    torchrun --nproc-per-node 2 examples/classification.py build/classification

It needs no TensorFlow. Kill it at any moment, and run it again with any number of processes, or with plain `python`.
docs/recipes/classification.md explains it.
"""

import json

import numpy as np
from torch import inference_mode, nn
from training_loop import RANK, make_once, report, start, train

import feedline as fl

SIZE = 32

TO_INPUT = fl.image.Normalize(mean=127.5, std=64), fl.image.ChannelsFirst()


def pipeline(images, batch_size):
    augment = fl.image.RandomResizedCrop(SIZE, scale=(0.5, 1)), fl.image.RandomFlip(), fl.image.RandAugment()
    return (
        images.shuffle(seed=0)
        .transform("image", fl.image.Decode(), *augment, *TO_INPUT)
        .batch(batch_size)
        .transform("image", fl.image.MixUpOrCutMix(mixup_alpha=0.2, label_smoothing=0.1))
        .to_torch()
    )


def classifier(classes):
    layers = []
    for inputs, outputs in (3, 16), (16, 32), (32, 32):
        layers += nn.Conv2d(inputs, outputs, 3, stride=2, padding=1), nn.GroupNorm(1, outputs), nn.ReLU()
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, classes))


def loss_of(model, batch):
    return nn.functional.cross_entropy(model(batch["image"]), batch["label"])


@inference_mode()
def accuracy(model, images):
    steps = fl.image.Decode(), fl.image.Resize(SIZE), fl.image.CenterCrop(SIZE), *TO_INPUT
    batches = images.transform("image", *steps).batch(256).to_torch(distributed=False)
    return sum((model(batch["image"]).argmax(1) == batch["label"]).sum().item() for batch in batches) / len(images)


def make_fabrics(folder):
    """Writes the files that `tfds build` would, for pictures of four patterns."""
    rng, names = np.random.default_rng(0), ["plain", "hoops", "stripes", "checks"]

    def fabric(number):
        label, (y, x) = rng.integers(len(names)), np.indices(rng.integers(36, 48, 2)) // rng.integers(3, 6)
        colours = np.uint8([rng.integers(0, 100, 3), rng.integers(156, 256, 3)])
        return {"id": number, "image": fl.image.Encode()(colours[[0 * x, y, x, x + y][label] % 2]), "label": label}

    files = fl.from_source(list(map(fabric, range(3000)))).write_tfrecord(folder / "fabrics-train.tfrecord", shards=4)
    split = {"name": "train", "shardLengths": [str(len(fl.read_tfrecord(file))) for file in files]}
    info = {"name": "fabrics", "version": "1.0.0", "fileFormat": "tfrecord", "splits": [split]}

    def feature(kind, **content):
        return {"pythonClassName": f"tensorflow_datasets.core.features.{kind}", **content}

    features = {
        "id": feature("tensor_feature.Tensor", tensor={"shape": {}, "dtype": "int64", "encoding": "none"}),
        "image": feature("image_feature.Image", image={"shape": {"dimensions": ["-1", "-1", "3"]}, "dtype": "uint8"}),
        "label": feature("class_label_feature.ClassLabel", classLabel={"numClasses": str(len(names))}),
    }
    described = feature("features_dict.FeaturesDict", featuresDict={"features": features})
    (folder / "features.json").write_text(json.dumps(described, indent=2))
    (folder / "dataset_info.json").write_text(json.dumps(info, indent=2))
    (folder / "label.labels.txt").write_text("\n".join(names) + "\n")


def main():
    args = start(__doc__, data='a TFDS folder with the features "image" and "label"', batch_size=36)
    folder = args.data or make_once(args.folder / "data", make_fabrics)
    training = fl.read_tfds(folder, "train[:90%]", columns=["image", "label"])
    held_out = fl.read_tfds(folder, "train[90%:]", columns=["image", "label"])
    model = classifier(len(training.classes))
    train(model, loss_of, pipeline(training, args.rank_batch_size), args, learning_rate=0.005)
    if RANK == 0:
        report(f"Accuracy on {len(held_out)} held-out images: {accuracy(model.eval(), held_out):.1%}")


if __name__ == "__main__":
    main()
