"""The transforms of PIL images and of C x H x W arrays, under their older module's name."""

from collections.abc import Sequence as _Sequence
from typing import Any as _Any

from feedline.compat.mindspore._failures import missing_from as _missing_from
from feedline.compat.mindspore.dataset.vision import transforms
from feedline.compat.mindspore.dataset.vision.transforms import *  # noqa: F403

__getattr__ = _missing_from("mindspore.dataset.vision.py_transforms")


class Decode(transforms.Decode):  # type: ignore[no-redef]
    def __init__(self) -> None:
        super().__init__(to_pil=True)


class Normalize(transforms.Normalize):  # type: ignore[no-redef]
    def __init__(self, mean: _Sequence[float], std: _Sequence[float]) -> None:
        super().__init__(mean, std, is_hwc=False)


class NormalizePad(transforms.NormalizePad):  # type: ignore[no-redef]
    def __init__(self, mean: _Sequence[float], std: _Sequence[float], dtype: str = "float32") -> None:
        super().__init__(mean, std, dtype, is_hwc=False)


class ToType(transforms.ToType):  # type: ignore[no-redef]
    def __init__(self, output_type: _Any) -> None:
        super().__init__(output_type)


class Cutout(transforms.CutOut):
    def __init__(self, length: int, num_patches: int = 1) -> None:
        super().__init__(length, num_patches, is_hwc=False)
