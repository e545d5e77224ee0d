"""`mindspore.dataset.text`."""

from feedline.compat.mindspore._failures import missing_from as _missing_from
from feedline.compat.mindspore.dataset.text.transforms import *  # noqa: F403
from feedline.compat.mindspore.dataset.text.utils import *  # noqa: F403

__getattr__ = _missing_from("mindspore.dataset.text")
