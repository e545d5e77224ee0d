"""Train a tiny object detector on TFRecords in the layout of TensorFlow's Object Detection API.

    torchrun --nproc-per-node 2 examples/detection.py build/detection

Kill it at any moment, and run it again with any number of processes, or with plain `python`.
docs/recipes/detection.md explains it.
"""

import numpy as np
import torch
from torch import nn
from training_loop import make_once, start, train

import feedline as fl

SIZE, CLASSES = 64, 3

IMAGE, LABELS = "image/encoded", "image/object/class/label"
SIDES = [f"image/object/bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")]
SCHEMA = {
    IMAGE: "bytes",
    "image/source_id": fl.Field("str", ""),
    LABELS: fl.Field("int64[?]", []),
    **dict.fromkeys(SIDES, fl.Field("float32[?]", [])),
}


def pipeline(files, batch_size):
    augment = fl.image.RandomResizedCrop(SIZE, scale=(0.4, 1)), fl.image.RandomFlip()
    steps = fl.image.Decode(), *augment, fl.image.Rescale(), fl.image.ChannelsFirst()
    return (
        fl.read_tfrecord(files, SCHEMA)
        .shuffle(seed=0)
        .transform(IMAGE, *steps, boxes=SIDES, box_format="normalized_xyxy", box_labels=[LABELS])
        .batch(batch_size, pad=0)
        .to_torch()
    )


def detector():
    """For each cell of an 8 x 8 grid, it gives four distances to a box's sides, and scores for background and class."""
    layers = []
    for inputs, outputs, stride in (3, 8, 2), (8, 16, 2), (16, 32, 2), (32, 32, 1):
        layers += nn.Conv2d(inputs, outputs, 3, stride, padding=1), nn.GroupNorm(1, outputs), nn.ReLU()
    return nn.Sequential(*layers, nn.Conv2d(32, 4 + 1 + CLASSES, 1))


def loss_of(model, batch):
    output = model(batch[IMAGE])
    # One more box of padding, so that a batch with no objects at all needs no special case.
    labels = nn.functional.pad(batch[LABELS], (0, 1))
    left, top, right, bottom = (nn.functional.pad(batch[side], (0, 1))[:, :, None, None] for side in SIDES)

    centres = (torch.arange(output.shape[-1]) + 0.5) / output.shape[-1]
    y, x = torch.meshgrid(centres, centres, indexing="ij")
    distances = torch.stack([x - left, y - top, right - x, bottom - y], dim=2)  # image, box, side, y, x
    # Each cell takes the box that it lies deepest in. No cell lies in a box of padding, which has no area.
    depth, box = distances.amin(2).max(1)
    inside = depth > 0
    wanted_labels = labels[:, :, None, None].take_along_dim(box[:, None], 1)[:, 0] * inside
    wanted_distances = distances.take_along_dim(box[:, None, None], 1)[:, 0]

    box_errors = (output[:, :4] - wanted_distances).abs().sum(1)[inside]
    return nn.functional.cross_entropy(output[:, 4:], wanted_labels) + box_errors.sum() / max(len(box_errors), 1)


def make_scenes(folder):
    rng = np.random.default_rng(0)

    def scene(number):
        """Up to three rectangles on a dark ground. Class 1 is red, 2 is green and 3 is blue."""
        height, width = rng.integers(80, 120, 2)
        image = rng.integers(60, size=(height, width, 3), dtype=np.uint8)
        labels, boxes = rng.integers(1, CLASSES + 1, rng.integers(4)), []
        for label, quarter in zip(labels, rng.permutation(4)):
            corner = np.array([quarter % 2 * width, quarter // 2 * height]) // 2
            (left, top), (right, bottom) = corner + rng.integers(12, size=2), corner + rng.integers(28, 41, 2)
            image[top:bottom, left:right, label - 1] = 230
            boxes.append([left / width, top / height, right / width, bottom / height])
        sides = dict(zip(SIDES, np.float32(boxes).reshape(-1, 4).T))
        return {IMAGE: fl.image.Encode()(image), "image/source_id": str(number), LABELS: labels, **sides}

    fl.from_source([scene(number) for number in range(1500)]).write_tfrecord(folder / "scenes.tfrecord", shards=4)


def main():
    args = start(__doc__, data=f"a pattern of TFRecord files with labels from 1 to {CLASSES}", batch_size=24)
    files = args.data or make_once(args.folder / "data", make_scenes) / "scenes.tfrecord-*"
    train(detector(), loss_of, pipeline(files, args.rank_batch_size), args, learning_rate=0.005)


if __name__ == "__main__":
    main()
