"""Lays out tables that fit an ordinary terminal, however long the names in them are."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len
from rich.text import Text

from dunnage_cli.terminal import Cell, line, plain, table
from dunnage_cli.wrapping import WIDTH, wrapped

INDENT = "  "


class Row(NamedTuple):
    """The cells of a table's row, and any text that goes under them."""

    cells: Sequence[Cell]
    detail: str = ""


def narrow_table(headings: Sequence[str], rows: Sequence[Row]) -> Iterator[Text]:
    """Yields an indented table. A first cell that would make it too wide gets a line of its own."""
    if not rows:
        return
    cells = [[line(cell) for cell in row.cells] for row in rows]
    others = table(headings[1:], [row[1:] for row in cells], fold=False)
    room = WIDTH - 2 * len(INDENT) - max(cell_len(written.plain) for written in others)
    firsts = [row[0] if cell_len(row[0].plain) <= room else plain("") for row in cells]
    shown = [[first, *row[1:]] for first, row in zip(firsts, cells, strict=True)]
    heading, *aligned = table(headings, shown, fold=False)
    yield from _fitted(heading)
    for row, (name, *_), first, written in zip(rows, cells, firsts, aligned, strict=True):
        if first.plain != name.plain:
            yield from indented(name.plain)
        yield from _fitted(written)
        if row.detail:
            yield from wrapped(row.detail, "dim", first=2 * INDENT, rest=2 * INDENT)


def indented(text: str, style: str = "") -> list[Text]:
    """Returns text as an indented item of a list, whose further lines are indented more."""
    return wrapped(text, style, first=INDENT, rest=2 * INDENT)


def section(title: str, colour: str, body: Iterator[Text] | Sequence[Text]) -> list[Text]:
    """Returns a blank line, a title and the body, or nothing if the body is empty."""
    lines = list(body)
    return [plain(""), plain(title, f"bold {colour}"), *lines] if lines else []


def _fitted(written: Text) -> list[Text]:
    fits = cell_len(written.plain) + len(INDENT) <= WIDTH
    return [line(INDENT, written)] if fits else indented(written.plain)
