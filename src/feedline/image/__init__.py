"""Steps for `Dataset.transform` that decode, resize, augment and normalise images. Each can be called on one image."""

from feedline.image._blur import GaussianBlur
from feedline.image._color import ColorJitter
from feedline.image._decode import Decode
from feedline.image._encode import Encode
from feedline.image._erasing import RandomErasing
from feedline.image._geometry import CenterCrop, Pad, RandomCrop, RandomFlip, RandomResizedCrop, Resize
from feedline.image._mixing import CutMix, MixUp, MixUpOrCutMix
from feedline.image._policies import AutoAugment, RandAugment, TrivialAugment
from feedline.image._values import ChannelsFirst, Normalize, Rescale

__all__ = [
    "AutoAugment",
    "CenterCrop",
    "ChannelsFirst",
    "ColorJitter",
    "CutMix",
    "Decode",
    "Encode",
    "GaussianBlur",
    "MixUp",
    "MixUpOrCutMix",
    "Normalize",
    "Pad",
    "RandAugment",
    "RandomCrop",
    "RandomErasing",
    "RandomFlip",
    "RandomResizedCrop",
    "Rescale",
    "Resize",
    "TrivialAugment",
]
