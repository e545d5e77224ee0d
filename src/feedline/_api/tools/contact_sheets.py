"""Drawing some rows' images in one picture."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from typing import Any

from feedline._api.tools.inputs import check_seed, open_input
from feedline._api.tools.progress import progress_bar
from feedline._api.tools.results import SheetResult
from feedline._arguments import whole
from feedline._columns.schema import no_such_column
from feedline._io.paths import Files, PathLike, describe_files
from feedline._io.transaction import Transaction, target_path
from feedline._preview.image_columns import ImageColumns, image_column
from feedline._preview.sheet import Painter, encoded
from feedline._protocols.adapter import ReadOptions
from feedline._protocols.target import refuse_sources
from feedline.errors import FeedlineError, FeedlineWarning, Hint, InvalidValueError, SchemaError

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
_MOST_PIXELS = 100_000_000


def contact_sheet(
    files: Files,
    path: PathLike,
    *,
    limit: int = 16,
    image: str | None = None,
    label: str | None = None,
    shape: Sequence[int] | None = None,
    size: int = 224,
    font: PathLike | None = None,
    shuffle: bool = False,
    seed: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **options: Any,
) -> SheetResult:
    """Draw the images of the first `limit` rows, or of random ones, with their labels and any boxes, as a PNG or JPEG.

    `image` and `label` name the columns, where the wrong ones are found. `shape` is that of images which are stored
    flat, and `size` the side of each tile. `font` is a font file, for scripts other than Latin. An image that cannot
    be shown gets a marked tile and a warning. `options` are as for `read`.
    """
    path, limit, size = target_path(path), whole("limit", limit, 1), whole("size", size, 32)
    if (format := _FORMATS.get(os.path.splitext(path)[1].lower())) is None:
        raise InvalidValueError(f"the sheet's name must end in .png or .jpg; got {path!r}")
    check_seed(seed, shuffle)
    sides = None if shape is None else tuple(whole("each side in shape", side, 1) for side in shape)
    painter = Painter(size, os.fsdecode(font) if font else None)
    with progress_bar("Reading", shown=progress) as advance:
        source = open_input(files, ReadOptions(**options), advance)
        refuse_sources([path], source.paths)
        rows = list(source.rows().shuffle(seed=seed).take(limit) if shuffle else source.first_rows(limit))
    if not rows:
        raise FeedlineError(f"there are no rows to show in {describe_files(source.paths)}")
    if len(rows) * size**2 > _MOST_PIXELS:
        hint = Hint("lower limit= or size=", "smaller_sheet")
        raise InvalidValueError(f"{len(rows):,} tiles of {size:,} pixels a side make too large a sheet", hint)
    columns = list(dict.fromkeys(name for row in rows for name in row))
    for role, name in ("image", image), ("label", label):
        if name is not None and name not in columns:
            raise SchemaError(f"for the {role}, {no_such_column(name, columns)}")
    if (image := image or image_column(rows)) is None:
        listed = ", ".join(map(repr, columns))
        hint = Hint(f"choose one of {listed} with image=", "choose_image", columns=listed)
        raise SchemaError("no column looks like images", hint)

    tiles = [painter.tile(row, ImageColumns(image, label, shape=sides)) for row in rows]
    with Transaction([path], overwrite=overwrite) as transaction, open(transaction.temporaries[0], "xb") as file:
        file.write(encoded(painter.sheet(tiles), format))
    errors = {number: tile.error for number, tile in enumerate(tiles) if tile.error}
    for number, error in errors.items():
        where = f"{'tile' if shuffle else 'row'} {number} is marked, as it cannot be shown"
        warnings.warn(FeedlineWarning.at(where, error), stacklevel=2)
    return SheetResult(path, len(tiles), image, [tile.caption for tile in tiles], list(errors))
