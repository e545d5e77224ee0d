"""`mindspore.mindrecord`."""

import enum

from feedline.compat.mindspore._failures import also_at, missing_from
from feedline.compat.mindspore.mindrecord import _reading, _writing
from feedline.compat.mindspore.mindrecord._converters import CsvToMR, ImageNetToMR, MnistToMR, TFRecordToMR
from feedline.compat.mindspore.mindrecord._reading import FileReader, MindPage
from feedline.compat.mindspore.mindrecord._writing import FileWriter
from feedline.compat.mindspore.mindrecord.common.exceptions import *  # noqa: F403
from feedline.compat.mindspore.mindrecord.config import set_dec_mode, set_enc_key, set_enc_mode


class MSRStatus(enum.Enum):
    SUCCESS = 0
    FAILED = 1


SUCCESS, FAILED = MSRStatus.SUCCESS, MSRStatus.FAILED
also_at(_reading, f"{__name__}.filereader", f"{__name__}.mindpage")
also_at(_writing, f"{__name__}.filewriter")

__all__ = [
    "FAILED", "SUCCESS", "CsvToMR", "FileReader", "FileWriter", "ImageNetToMR", "MindPage", "MnistToMR", "TFRecordToMR",
    "set_dec_mode", "set_enc_key", "set_enc_mode",
]  # fmt: skip
__getattr__ = missing_from("mindspore.mindrecord")
