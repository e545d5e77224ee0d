"""Take a folder of photos to TFRecord shards, and back to batches and to pictures named by their labels.

The folder has a subfolder for each class. With no folder, the photos are drawn here: circles and squares.
"""

import argparse
import json
import random
import shutil
import sys
from pathlib import Path

from PIL import Image, ImageDraw

import feedline as fl

SIDE, BATCH = 64, 8
SCHEMA = {"image": "bytes", "label": "int64"}


def draw_photos(folder):
    """Fill a folder with JPEGs of differing sizes, in two classes."""
    rng = random.Random(0)
    for name in "circle", "square":
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(20):
            photo = Image.new("RGB", (rng.randint(120, 240), rng.randint(120, 240)), "white")
            draw, x, y, radius = ImageDraw.Draw(photo), photo.width // 2, photo.height // 2, rng.randint(20, 50)
            shape = draw.ellipse if name == "circle" else draw.rectangle
            shape((x - radius, y - radius, x + radius, y + radius), f"hsl({rng.randrange(360)}, 80%, 45%)")
            photo.save(folder / name / f"{number:02}.jpg")
    return folder


def write_records(folder, output):
    """The records hold each file's bytes as they are, so nothing is lost to a second compression."""
    photos = fl.read_image_folder(folder)
    print(f"Found {len(photos):,} photos in {len(photos.classes)} classes: {photos.classes}")
    files = photos.shuffle(seed=0).write_tfrecord(output / "photos.tfrecord", shards=2, overwrite=True)
    (output / "classes.json").write_text(json.dumps(photos.classes))
    print(f"Wrote {len(files)} shards: {output / 'photos.tfrecord'}-*")
    return files


def read_back(files, output):
    classes = json.loads((output / "classes.json").read_text())
    steps = fl.image.Decode(), fl.image.Resize(SIDE), fl.image.CenterCrop(SIDE)
    batch = next(iter(fl.read_tfrecord(files, SCHEMA).transform("image", *steps).batch(BATCH)))
    print(f"First batch: image {batch['image'].shape}, label {batch['label'].tolist()}")

    pictures = output / "first-batch"
    shutil.rmtree(pictures, ignore_errors=True)
    pictures.mkdir()
    for number, (pixels, label) in enumerate(zip(batch["image"], batch["label"])):
        Image.fromarray(pixels).save(pictures / f"{number}-{classes[label]}.png")
    print(f"Saved its pictures in {pictures}. For a contact sheet: feedline show {files[0]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="a folder with a subfolder for each class")
    parser.add_argument("--output", type=Path, default="build/photos", help="where to write (default: %(default)s)")
    args = parser.parse_args()

    args.output.mkdir(parents=True, exist_ok=True)
    files = write_records(args.folder or draw_photos(args.output / "drawn"), args.output)
    read_back(files, args.output)


if __name__ == "__main__":
    try:
        main()
    except (fl.FeedlineError, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
