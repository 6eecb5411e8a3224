"""Everything that the commands print. Names and messages are shown as text, whatever they hold."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

Cell = str | Text
_GAP = "  "
_MARGIN = 3  # for callers to indent a table by
_NARROWEST = 16  # that a last column is folded to, in a terminal too narrow for it


def plain(text: object, style: str = "") -> Text:
    """With control characters spelt out, so that no name can move the cursor or fake a line."""
    written = str(text)
    if not written.isprintable():
        written = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in written)
    return Text(written, style=style)


def line(*parts: Cell) -> Text:
    return Text.assemble(*map(_as_text, parts))


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def show(lines: Iterable[Cell], *, stderr: bool = False) -> None:
    target, texts = console(stderr=stderr), list(map(_as_text, lines))
    if not target.is_terminal:  # rich takes a millisecond a line to find that out
        target.file.writelines(f"{text.plain}\n" for text in texts)
    elif texts:
        target.print(Text("\n").join(texts))


def show_json(value: Any) -> None:
    sys.stdout.write(json.dumps(value, indent=2 if sys.stdout.isatty() else None) + "\n")


def complain(message: object, *, warning: bool = False) -> None:
    label = plain("warning: ", "yellow") if warning else plain("error: ", "bold red")
    show([line(label, str(message))], stderr=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> list[Text]:
    """Aligned lines, the headings first. A heading that starts with `>` aligns to the right."""
    grid = [[plain(heading.removeprefix(">"), "bold") for heading in headings]]
    grid += [list(map(_as_text, row)) for row in rows]
    widths = [max(cell_len(cell.plain) for cell in column) for column in zip(*grid, strict=True)]
    lines = []
    screen = console()
    indent = sum(widths[:-1]) + len(_GAP) * (len(widths) - 1)
    room = screen.width - indent - _MARGIN
    folds = screen.is_terminal and _NARROWEST <= room < widths[-1]
    for *cells, last in grid:
        first, *rest = last.wrap(screen, room) if folds else [last]
        lines.append(_aligned([*cells, first], headings, widths))
        lines += (line(" " * indent, more) for more in rest)
    return lines


def _aligned(cells: Sequence[Text], headings: Sequence[str], widths: Sequence[int]) -> Text:
    joined = Text()
    for cell, heading, width in zip(cells, headings, widths, strict=True):
        pad = " " * (width - cell_len(cell.plain))
        before, after = (pad, "") if heading.startswith(">") else ("", pad)
        joined.append(before).append_text(cell).append(after + _GAP)
    joined.rstrip()
    return joined


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


@contextmanager
def working(message: str) -> Iterator[None]:
    """Shows that long work is going on, where a person is watching."""
    errors = console(stderr=True)
    if not errors.is_terminal:
        yield
        return
    with errors.status(plain(message)):
        yield


def _as_text(cell: Cell) -> Text:
    return cell if isinstance(cell, Text) else plain(cell)
