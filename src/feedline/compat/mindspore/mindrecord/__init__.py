"""`mindspore.mindrecord`."""

import enum

from feedline.compat.mindspore._failures import missing_from
from feedline.compat.mindspore.mindrecord._converters import CsvToMR, ImageNetToMR, MnistToMR, TFRecordToMR
from feedline.compat.mindspore.mindrecord._reading import FileReader, MindPage
from feedline.compat.mindspore.mindrecord._writing import FileWriter
from feedline.compat.mindspore.mindrecord.common.exceptions import *  # noqa: F403
from feedline.compat.mindspore.mindrecord.config import set_dec_mode, set_enc_key, set_enc_mode


class MSRStatus(enum.Enum):
    SUCCESS = 0
    FAILED = 1


SUCCESS, FAILED = MSRStatus.SUCCESS, MSRStatus.FAILED

__all__ = [
    "FAILED",
    "SUCCESS",
    "CsvToMR",
    "FileReader",
    "FileWriter",
    "ImageNetToMR",
    "MindPage",
    "MnistToMR",
    "TFRecordToMR",
    "set_dec_mode",
    "set_enc_key",
    "set_enc_mode",
]
__getattr__ = missing_from("mindspore.mindrecord")
