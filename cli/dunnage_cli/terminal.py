"""Prints lines, tables and JSON. Names and messages are shown as text, whatever they hold."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from dunnage_cli.options import Format

Cell = str | Text
_Report = TypeVar("_Report")
_GAP = "  "
_MARGIN = 3  # columns kept free, so that callers can indent a table
_NARROWEST = 16  # the least width to which a table's last column is wrapped


def plain(text: object, style: str = "") -> Text:
    """Returns styled text with its control characters escaped.

    No name or message can then move the cursor or fake a line.
    """
    written = str(text)
    if not written.isprintable():
        written = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in written)
    return Text(written, style=style)


def line(*parts: Cell) -> Text:
    """Returns the parts joined into one line, each with its own style."""
    return Text.assemble(*map(_as_text, parts))


def console(*, stderr: bool = False) -> Console:
    """Returns a console that interprets no markup and wraps no lines."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def show(lines: Iterable[Cell], *, stderr: bool = False) -> None:
    """Prints lines, with their styles only if the stream is a terminal."""
    target, texts = console(stderr=stderr), list(map(_as_text, lines))
    if not target.is_terminal:  # rich would spend a millisecond a line on unused styles
        target.file.writelines(f"{text.plain}\n" for text in texts)
    elif texts:
        target.print(Text("\n").join(texts))


def show_json(value: Any) -> None:
    """Prints a value as JSON: indented in a terminal, and otherwise on one line."""
    sys.stdout.write(json.dumps(value, indent=2 if sys.stdout.isatty() else None) + "\n")


def show_report(
    report: _Report, output: Format, lines: Callable[[_Report], Iterable[Cell]]
) -> None:
    """Prints a command's report, as JSON or as the text that `lines` renders from it."""
    if output is Format.JSON:
        show_json(report)
    else:
        show(lines(report))


def complain(message: object, *, warning: bool = False) -> None:
    """Prints an error or a warning on standard error, wrapped. Its `file:line` stays whole."""
    from dunnage_cli.wrapping import labelled  # which builds on this module

    label, style = ("warning: ", "yellow") if warning else ("error: ", "bold red")
    show(labelled(label, message, len(label), style, keep_first_word=True), stderr=True)


def table(
    headings: Sequence[str], rows: Iterable[Sequence[Cell]], *, fold: bool = True
) -> list[Text]:
    """Returns a table's aligned lines. A heading that starts with `>` aligns to the right.

    With `fold`, the last column is wrapped to the width of a terminal.
    """
    grid = [[plain(heading.removeprefix(">"), "bold") for heading in headings]]
    grid += [list(map(_as_text, row)) for row in rows]
    widths = [max(cell_len(cell.plain) for cell in column) for column in zip(*grid, strict=True)]
    lines = []
    screen = console()
    indent = sum(widths[:-1]) + len(_GAP) * (len(widths) - 1)
    room = screen.width - indent - _MARGIN
    folds = fold and screen.is_terminal and _NARROWEST <= room < widths[-1]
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
    """Returns a count with its noun, such as `1 node` or `1,200 nodes`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


@contextmanager
def working(message: str) -> Iterator[None]:
    """Shows a spinner on standard error during the block, if that is a terminal."""
    errors = console(stderr=True)
    if not errors.is_terminal:
        yield
        return
    with errors.status(plain(message)):
        yield


@contextmanager
def progress() -> Iterator[Callable[[str, float], None]]:
    """Shows a bar on standard error during the block, if that is a terminal.

    It gives a function that takes what is being done, and the share of all the work that is done.
    """
    errors = console(stderr=True)
    if not errors.is_terminal:
        yield lambda doing, share: None
        return
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = (BarColumn(30), TaskProgressColumn(), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=errors, transient=True) as bar:
        task = bar.add_task("", total=1)
        yield lambda doing, share: bar.update(task, description=doing, completed=share)


def _as_text(cell: Cell) -> Text:
    return cell if isinstance(cell, Text) else plain(cell)
