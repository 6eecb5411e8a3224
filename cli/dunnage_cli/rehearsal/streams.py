"""Gives one command of a sandbox its standard input, and records what it prints."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import TextIO
from unittest.mock import patch


class _Recording(io.TextIOBase):
    """A text stream that passes on what is written to it, and keeps a copy."""

    encoding = "utf-8"

    def __init__(self, stream: TextIO, copy: list[str]) -> None:
        self._stream, self._copy = stream, copy

    def write(self, text: str) -> int:
        self._copy.append("" + text)  # which refuses bytes, as a text stream must
        self._stream.write(text)
        self._stream.flush()  # so that the two streams stay in order when they go to one file
        return len(text)

    def isatty(self) -> bool:
        return self._stream.isatty()


@contextmanager
def recorded() -> Iterator[list[str]]:
    """Collects what the block prints on either stream. It is still printed."""
    copy: list[str] = []
    with (
        redirect_stdout(_Recording(sys.stdout, copy)),
        redirect_stderr(_Recording(sys.stderr, copy)),
    ):
        yield copy


@contextmanager
def reading(text: str | None) -> Iterator[None]:
    """Makes this text the block's standard input. With None, that stays as it is."""
    data = (text or "").encode(errors="surrogateescape")
    with patch("sys.stdin", sys.stdin if text is None else io.TextIOWrapper(io.BytesIO(data))):
        yield
