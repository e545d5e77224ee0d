"""The first rows of a dataset, which show as a table."""

from __future__ import annotations

import html
import itertools
import shutil

from feedline._columns.block import Row
from feedline._preview.values import aligned, brief
from feedline.errors import printable

_MISSING, _GAP, _WIDEST_CELL = "-", 2, 100


class Head(list[Row]):
    """A list of rows. A terminal and a notebook show it as a table, with long values cut short."""

    def _columns(self) -> list[list[str]]:
        """The name and the cells of each column."""
        names = dict.fromkeys(itertools.chain.from_iterable(self))
        return [[printable(name), *(_cell(row[name]) if name in row else _MISSING for row in self)] for name in names]

    def __repr__(self) -> str:
        """Columns that do not fit the terminal go into further tables below."""
        from rich.cells import cell_len

        if not self:
            return "(no rows)"
        numbers = ["", *map(str, range(len(self)))]
        width = room = shutil.get_terminal_size().columns - len(numbers[-1])
        tables = [[numbers]]
        for column in self._columns():
            needed = max(map(cell_len, column)) + _GAP
            if needed > room and len(tables[-1]) > 1:
                tables.append([numbers])
                room = width
            tables[-1].append(column)
            room -= needed
        return "\n\n".join("\n".join(aligned(zip(*table))) for table in tables)

    def _repr_html_(self) -> str | None:
        if not self:
            return None
        header, *rows = zip(["", *map(str, range(len(self)))], *self._columns())
        body = "".join(_html_row("td", row) for row in rows)
        # The classes keep MathJax from taking the text between two dollar signs for a formula.
        return (
            '<table class="tex2jax_ignore mathjax_ignore">'
            f"<thead>{_html_row('th', header)}</thead><tbody>{body}</tbody></table>"
        )


def _cell(value: object) -> str:
    text = printable(brief(value))
    return text if len(text) <= _WIDEST_CELL else f"{text[: _WIDEST_CELL - 25]} ... {text[-20:]}"


def _html_row(tag: str, cells: tuple[str, ...]) -> str:
    return "<tr>" + "".join(f'<{tag} style="text-align:left">{html.escape(cell)}</{tag}>' for cell in cells) + "</tr>"
