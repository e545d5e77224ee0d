"""`feedline show`."""

import os
import re
from typing import Annotated

from typer import Option

from feedline._cli.arguments import AsJson, Files, Reading, Seed, check_seed
from feedline._cli.formats import identity, open_records
from feedline._cli.terminal import counted, say, say_json, warn
from feedline._columns.schema import no_such_column
from feedline._io.transaction import Transaction, target_path
from feedline.errors import FeedlineError, SchemaError

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
_MOST_PIXELS = 100_000_000


def show(
    files: Files,
    reading: Reading,
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="The PNG or JPEG to write.")] = "sheet.png",
    count: Annotated[int, Option("--rows", "-n", metavar="N", min=1, help="How many rows to show.")] = 16,
    image: Annotated[str | None, Option(metavar="COLUMN", help="The images, if they are not found.")] = None,
    label: Annotated[str | None, Option(metavar="COLUMN", help="What to write under each image.")] = None,
    shape: Annotated[str | None, Option(metavar="H,W[,C]", help="The shape of images that are stored flat.")] = None,
    size: Annotated[int, Option(metavar="PIXELS", min=32, help="The side of each tile.")] = 224,
    font: Annotated[str | None, Option(metavar="FILE", help="A font for labels in other scripts than Latin.")] = None,
    shuffle: Annotated[bool, Option("--shuffle", help="Show random rows, rather than the first.")] = False,
    seed: Seed = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the output.")] = False,
    as_json: AsJson = False,
) -> None:
    """Draw a contact sheet of images, with their labels and any boxes.

    Example: feedline show 'train-*' -o sheet.png
    """
    from feedline._preview.pictures import ImageColumns, image_column
    from feedline._preview.sheet import Painter, encoded

    path = target_path(output)
    if (format := _FORMATS.get(os.path.splitext(path)[1].lower())) is None:
        raise ValueError(f"--output must end in .png or .jpg; got {output!r}")
    check_seed(seed, shuffle)
    sides, painter, records = _shape(shape), Painter(size, font), open_records(files, reading)
    if identity(path) in map(identity, records.paths):
        raise FeedlineError(f"{path} is a source; choose another --output")

    rows = list(records.rows().shuffle(seed=seed).take(count) if shuffle else records.first_rows(count))
    if not rows:
        raise FeedlineError(f"there are no rows to show in {', '.join(files)}")
    if len(rows) * size**2 > _MOST_PIXELS:
        raise ValueError(f"{len(rows):,} tiles of {size:,} pixels a side make too large a sheet; lower -n or --size")
    columns = list(dict.fromkeys(name for row in rows for name in row))
    for flag, name in ("--image", image), ("--label", label):
        if name is not None and name not in columns:
            raise SchemaError(f"{flag}: {no_such_column(name, columns)}")
    if (image := image or image_column(rows)) is None:
        raise SchemaError(f"no column looks like images; choose one of {', '.join(map(repr, columns))} with --image")

    tiles = [painter.tile(row, ImageColumns(image, label, shape=sides)) for row in rows]
    with Transaction([path], overwrite=overwrite) as transaction, open(transaction.temporaries[0], "xb") as file:
        file.write(encoded(painter.sheet(tiles), format))
    problems = {number: tile.problem for number, tile in enumerate(tiles) if tile.problem}
    for number, problem in problems.items():
        warn(f"{'tile' if shuffle else 'row'} {number} is marked, as it cannot be shown: {problem}")
    if as_json:
        labels = [tile.caption for tile in tiles]
        say_json({"file": path, "rows": len(tiles), "image": image, "labels": labels, "marked": list(problems)})
    else:
        say(f"Drew {counted(len(tiles), 'row')} of {image!r} in {path}")


def _shape(text: str | None) -> tuple[int, ...] | None:
    if text is not None and not re.fullmatch(r"[1-9]\d*( *[,x] *[1-9]\d*){1,2}", text):
        raise ValueError(f"--shape takes two or three sizes, as in 28,28 or 32,32,3; got {text!r}")
    return tuple(map(int, re.findall(r"\d+", text))) if text else None
