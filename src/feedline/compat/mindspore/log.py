"""`mindspore.log`, as Python's logger of that name."""

import logging as _logging

from feedline.compat.mindspore._failures import missing_from as _missing_from

_logger = _logging.getLogger("mindspore")
debug, info, warning, error, critical = _logger.debug, _logger.info, _logger.warning, _logger.error, _logger.critical

__getattr__ = _missing_from("mindspore.log")
