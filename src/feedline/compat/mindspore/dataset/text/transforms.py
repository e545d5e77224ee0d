"""`mindspore.dataset.text.transforms`."""

from feedline.compat.mindspore._failures import missing_from as _missing_from
from feedline.compat.mindspore.dataset.text._sequences import AddToken as AddToken
from feedline.compat.mindspore.dataset.text._sequences import Ngram as Ngram
from feedline.compat.mindspore.dataset.text._sequences import SlidingWindow as SlidingWindow
from feedline.compat.mindspore.dataset.text._sequences import Truncate as Truncate
from feedline.compat.mindspore.dataset.text._sequences import TruncateSequencePair as TruncateSequencePair
from feedline.compat.mindspore.dataset.text._strings import CaseFold as CaseFold
from feedline.compat.mindspore.dataset.text._strings import Lookup as Lookup
from feedline.compat.mindspore.dataset.text._strings import NormalizeUTF8 as NormalizeUTF8
from feedline.compat.mindspore.dataset.text._strings import RegexReplace as RegexReplace
from feedline.compat.mindspore.dataset.text._strings import ToNumber as ToNumber
from feedline.compat.mindspore.dataset.text._tokenizers import BasicTokenizer as BasicTokenizer
from feedline.compat.mindspore.dataset.text._tokenizers import BertTokenizer as BertTokenizer
from feedline.compat.mindspore.dataset.text._tokenizers import PythonTokenizer as PythonTokenizer
from feedline.compat.mindspore.dataset.text._tokenizers import RegexTokenizer as RegexTokenizer
from feedline.compat.mindspore.dataset.text._tokenizers import UnicodeCharTokenizer as UnicodeCharTokenizer
from feedline.compat.mindspore.dataset.text._tokenizers import WhitespaceTokenizer as WhitespaceTokenizer
from feedline.compat.mindspore.dataset.text._tokenizers import WordpieceTokenizer as WordpieceTokenizer

__getattr__ = _missing_from("mindspore.dataset.text.transforms")
