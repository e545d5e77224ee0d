from typing import TypeAlias

from feedline._columns.column import Array, Ragged
from feedline._columns.text import Stored, Text

_Field: TypeAlias = tuple[str, bool, list[int], list[bytes] | None, list[str]]
_Texts: TypeAlias = list[bytes] | tuple[Array, Array]
"""Objects, or the data and spans of a Text."""
_Numbers: TypeAlias = Array | int
_OutputColumn: TypeAlias = tuple[bytes, bool, _Numbers, _Numbers, _Numbers, _Texts | None, Array | None, Array | None]

class Request:
    """The dicts say, of each wanted key, whether its bytes values are joined into one uint8 array."""

    def __init__(
        self, feature_lists: bool, context: dict[str, bool], lists: dict[str, bool], other_keys: bool, /
    ) -> None: ...
    def ask_for_columns(
        self, fields: dict[str, _Field] | None, ragged: type[Ragged], text: type[Text], /, exact: bool = False
    ) -> None:
        """Have `decode` finish these columns where it can, or with None each key as it is stored.

        A field is (type, ragged, shape, default, keys of feature lists): see cpp/example_columns.h. With `exact`, it
        converts no feature to another type.
        """

class ChecksumError(Exception): ...

def decode(
    data: Array, starts: Array, sizes: Array, request: Request, /, framed: bool = False
) -> tuple[
    dict[str, Stored],
    dict[str, Array],
    dict[str, tuple[Array, dict[int, Array]]],
    dict[str, tuple[Array, dict[int, Array], Array]],
    dict[int, str],
    bool,
    bool,
]:
    """What the payloads hold. Rows are numbered without the malformed ones. In order:

    - the finished columns, whose keys the rest leaves out;
    - the values of each key that has one kind and one length (not 0) in every row;
    - for each other key, (row, kind, length) of every feature, end to end, and the values by kind;
    - the same for each feature list's steps, and (row, 0, steps) of every list;
    - the problem with each malformed payload;
    - whether there are feature lists, and whether there are unknown fields.

    With `framed`, each payload lies in its frame, and ChecksumError is raised unless all the frames are right.
    """

def join(payloads: list[bytes], /) -> tuple[Array, Array]:
    """The payloads end to end in recycled memory, ready for `decode`, and their offsets."""

def encode(rows: int, columns: list[_OutputColumn], all_sequences: bool, /) -> tuple[Array, Array]:
    """A column is (key, is a list, counts, kinds, lengths, bytes, float32s, int64s): see cpp/example_encode.h."""

def encode_raw(payloads: _Texts, /) -> tuple[Array, Array]: ...
