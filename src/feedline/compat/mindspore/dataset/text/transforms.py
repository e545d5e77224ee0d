"""`mindspore.dataset.text.transforms`."""

from feedline.compat.mindspore._failures import missing_from
from feedline.compat.mindspore.dataset.text._sequences import (
    AddToken,
    Ngram,
    SlidingWindow,
    Truncate,
    TruncateSequencePair,
)
from feedline.compat.mindspore.dataset.text._strings import CaseFold, Lookup, NormalizeUTF8, RegexReplace, ToNumber
from feedline.compat.mindspore.dataset.text._tokenizers import (
    BasicTokenizer,
    BertTokenizer,
    PythonTokenizer,
    RegexTokenizer,
    UnicodeCharTokenizer,
    WhitespaceTokenizer,
    WordpieceTokenizer,
)

__all__ = [
    "AddToken", "BasicTokenizer", "BertTokenizer", "CaseFold", "Lookup", "Ngram", "NormalizeUTF8", "PythonTokenizer",
    "RegexReplace", "RegexTokenizer", "SlidingWindow", "ToNumber", "Truncate", "TruncateSequencePair",
    "UnicodeCharTokenizer", "WhitespaceTokenizer", "WordpieceTokenizer",
]  # fmt: skip
__getattr__ = missing_from("mindspore.dataset.text.transforms")
