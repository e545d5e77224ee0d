"""`mindspore.log`, as Python's logger of that name."""

import logging as _logging

from feedline.compat.mindspore._framework import from_real as _from_real

_logger = _logging.getLogger("mindspore")
debug, info, warning, error, critical = _logger.debug, _logger.info, _logger.warning, _logger.error, _logger.critical

__getattr__ = _from_real("mindspore.log")
