"""`feedline show`."""

import re
from typing import Annotated

from typer import Option

import feedline as fl
from feedline._cli.arguments import AsJson, Files, ReadOptions, Seed
from feedline._cli.terminal import counted, fields, say, say_json


def show(
    files: Files,
    options: ReadOptions,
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
    result = fl.contact_sheet(
        files,
        output,
        limit=count,
        image=image,
        label=label,
        shape=_shape(shape),
        size=size,
        font=font,
        shuffle=shuffle,
        seed=seed,
        overwrite=overwrite,
        **options,
    )
    if as_json:
        say_json(fields(result, "file rows image labels marked"))
    else:
        say(f"Drew {counted(result.rows, 'row')} of {result.image!r} in {result.file}")


def _shape(text: str | None) -> tuple[int, ...] | None:
    if text is not None and not re.fullmatch(r"[1-9]\d*( *[,x] *[1-9]\d*){1,2}", text):
        raise ValueError(f"--shape takes two or three sizes, as in 28,28 or 32,32,3; got {text!r}")
    return tuple(map(int, re.findall(r"\d+", text))) if text else None
