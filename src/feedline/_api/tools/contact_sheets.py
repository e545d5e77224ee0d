"""The work of `feedline show`: drawing some rows' images in one picture."""

from __future__ import annotations

import os
import warnings
from typing import Any

from feedline._api.tools.conversion import check_seed
from feedline._api.tools.formats import open_files
from feedline._api.tools.progress import progress_bar
from feedline._columns.schema import no_such_column
from feedline._io.paths import Files, describe_files, target_path
from feedline._io.transaction import Transaction
from feedline._preview.image_columns import ImageColumns, image_column
from feedline._preview.sheet import Painter, encoded
from feedline._protocols.target import refuse_sources
from feedline.errors import FeedlineError, FeedlineWarning, Hint, InvalidValueError, SchemaError

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
_MOST_PIXELS = 100_000_000


def contact_sheet(
    files: Files,
    path: str,
    *,
    limit: int,
    image: str | None,
    label: str | None,
    shape: tuple[int, ...] | None,
    size: int,
    font: str | None,
    shuffle: bool,
    seed: int | None,
    overwrite: bool,
    format: str | None,
    **options: Any,
) -> dict[str, Any]:
    """An image that cannot be shown gets a marked tile and a warning."""
    if (kind := _FORMATS.get(os.path.splitext(path := target_path(path))[1].lower())) is None:
        raise InvalidValueError(f"the sheet's name must end in .png or .jpg; got {path!r}")
    check_seed(seed, shuffle)
    painter = Painter(size, font)
    with progress_bar("Reading", shown=True) as advance:
        source = open_files(files, format, options, advance)
        refuse_sources([path], source.paths)
        rows = list(source.rows().shuffle(seed=seed).take(limit) if shuffle else source.first_rows(limit))
    if not rows:
        raise FeedlineError(f"there are no rows to show in {describe_files(source.paths)}")
    if len(rows) * size**2 > _MOST_PIXELS:
        hint = Hint("draw fewer or smaller tiles", "smaller_sheet")
        raise InvalidValueError(f"{len(rows):,} tiles of {size:,} pixels a side make too large a sheet", hint)
    columns = list(dict.fromkeys(name for row in rows for name in row))
    for role, name in ("image", image), ("label", label):
        if name is not None and name not in columns:
            raise SchemaError(f"for the {role}, {no_such_column(name, columns)}")
    if (image := image or image_column(rows)) is None:
        listed = ", ".join(map(repr, columns))
        hint = Hint(f"choose one of {listed}", "choose_image", columns=listed)
        raise SchemaError("no column looks like images", hint)

    tiles = [painter.tile(row, ImageColumns(image, label, shape=shape)) for row in rows]
    with Transaction([path], overwrite=overwrite) as transaction, open(transaction.temporaries[0], "xb") as file:
        file.write(encoded(painter.sheet(tiles), kind))
    errors = {number: tile.error for number, tile in enumerate(tiles) if tile.error}
    for number, error in errors.items():
        where = f"{'tile' if shuffle else 'row'} {number} is marked, as it cannot be shown"
        warnings.warn(FeedlineWarning.at(where, error), stacklevel=2)
    labels = [tile.caption for tile in tiles]
    return {"file": path, "rows": len(tiles), "image": image, "labels": labels, "marked": list(errors)}
