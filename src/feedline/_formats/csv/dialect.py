"""How the text of a CSV file is cut into rows and cells."""

from typing import NamedTuple


class Dialect(NamedTuple):
    """The core takes these in this order."""

    separator: str
    """The delimiter, and then a space if one follows each delimiter. A quote after that space opens a cell too."""
    quoting: bool
    backslash: bool
    """Whether a backslash within quotes escapes a quote or a backslash."""
    returns: bool
    """Whether a lone CR ends a line."""
    wary: bool
    """Whether quotes count as bad where they would make one row of lines that look like rows."""
