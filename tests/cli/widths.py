"""Finds the lines of a command's output that do not fit an ordinary terminal."""

import re

from rich.cells import cell_len

_CONTROL = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")  # of colours and the cursor
_EXEMPT = re.compile(
    r"""
    [{\[].*                                      # JSON, which is on one line in a pipe
    | \s*"[\w$]+":\ ".*",?                       # or a string of it, which cannot be broken
    | \s*(dunnage|kubectl|aws|sam|helm)\ .*      # a command to copy, on a line of its own
    | \s*`[^`]*`\S*                              # or quoted
    | (error|warning):\ \S*/\S*                  # a file's path, which is never broken
    """,
    re.VERBOSE,
)


def too_wide(output):
    """Returns the lines of more than 80 columns, other than those that are meant to be copied."""
    lines = _CONTROL.sub("", output).splitlines()
    return [line for line in lines if cell_len(line) > 80 and not _EXEMPT.fullmatch(line)]
