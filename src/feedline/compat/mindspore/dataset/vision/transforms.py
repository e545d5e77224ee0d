"""Every vision transform."""

from feedline.compat.mindspore._failures import missing_from as _missing_from
from feedline.compat.mindspore.dataset._operation import Implementation as Implementation
from feedline.compat.mindspore.dataset.vision._arguments import AutoAugmentPolicy as AutoAugmentPolicy
from feedline.compat.mindspore.dataset.vision._arguments import Border as Border
from feedline.compat.mindspore.dataset.vision._arguments import ConvertMode as ConvertMode
from feedline.compat.mindspore.dataset.vision._arguments import ImageBatchFormat as ImageBatchFormat
from feedline.compat.mindspore.dataset.vision._arguments import Inter as Inter
from feedline.compat.mindspore.dataset.vision._color import *  # noqa: F403
from feedline.compat.mindspore.dataset.vision._geometry import *  # noqa: F403
from feedline.compat.mindspore.dataset.vision._mixing import *  # noqa: F403
from feedline.compat.mindspore.dataset.vision._policies import AutoAugment as AutoAugment
from feedline.compat.mindspore.dataset.vision._policies import RandAugment as RandAugment
from feedline.compat.mindspore.dataset.vision._policies import RandomSelectSubpolicy as RandomSelectSubpolicy
from feedline.compat.mindspore.dataset.vision._policies import TrivialAugmentWide as TrivialAugmentWide
from feedline.compat.mindspore.dataset.vision._resizing import *  # noqa: F403
from feedline.compat.mindspore.dataset.vision._values import *  # noqa: F403
from feedline.compat.mindspore.dataset.vision._warping import Affine as Affine
from feedline.compat.mindspore.dataset.vision._warping import RandomAffine as RandomAffine
from feedline.compat.mindspore.dataset.vision._warping import RandomRotation as RandomRotation
from feedline.compat.mindspore.dataset.vision._warping import Rotate as Rotate

__getattr__ = _missing_from("mindspore.dataset.vision")
