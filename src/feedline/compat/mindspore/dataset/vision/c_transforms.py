"""The transforms of arrays, under their older module's name."""

from feedline.compat.mindspore._failures import missing_from as _missing_from
from feedline.compat.mindspore._failures import unsupported as _unsupported
from feedline.compat.mindspore.dataset.vision import transforms
from feedline.compat.mindspore.dataset.vision.transforms import *  # noqa: F403

__getattr__ = _missing_from("mindspore.dataset.vision.c_transforms")


class Decode(transforms.Decode):  # type: ignore[no-redef]
    def __init__(self, rgb: bool = True) -> None:
        if not rgb:
            raise _unsupported("Decode(rgb=False)")
        super().__init__()
