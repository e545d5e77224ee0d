"""Steps for `Dataset.transform` that decode, resize, augment and normalise images. Each can be called on one image."""

from feedline.image._color import ColorJitter
from feedline.image._decode import Decode
from feedline.image._encode import Encode
from feedline.image._geometry import CenterCrop, Pad, RandomCrop, RandomFlip, RandomResizedCrop, Resize
from feedline.image._values import ChannelsFirst, Normalize, Rescale

__all__ = [
    "CenterCrop",
    "ChannelsFirst",
    "ColorJitter",
    "Decode",
    "Encode",
    "Normalize",
    "Pad",
    "RandomCrop",
    "RandomFlip",
    "RandomResizedCrop",
    "Rescale",
    "Resize",
]
