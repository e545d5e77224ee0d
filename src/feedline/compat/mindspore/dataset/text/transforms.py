"""`mindspore.dataset.text.transforms`."""

from feedline.compat.mindspore._failures import missing_from as _missing_from
from feedline.compat.mindspore.dataset.text._sequences import *  # noqa: F403
from feedline.compat.mindspore.dataset.text._strings import *  # noqa: F403
from feedline.compat.mindspore.dataset.text._tokenizers import *  # noqa: F403

__getattr__ = _missing_from("mindspore.dataset.text.transforms")
