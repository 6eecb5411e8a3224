"""Reads a sandbox's commands from a terminal or a pipe, and splits them as a shell would."""

import io
import json
import re
import shlex
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from dunnage_cli.failures import BAD_INPUT, Failure

MOST_CHARACTERS = 1_000_000  # of one command, with its here-document

_HERE = re.compile(r"""\s<<\s*(['"]?)(\w+)\1$""")
_OPERATORS = {"|", "||", "&", "&&", ";", "<", ">", ">>", "2>", "2>&1"}
# What editors and word processors put in a file, and what was meant.
_AS_MEANT = str.maketrans("\xa0\u201c\u201d\u2018\u2019", " \"\"''", "\ufeff\u200b")


@dataclass(frozen=True, slots=True)
class Line:
    """One command as it was written, with the here-document that is its standard input."""

    number: int
    text: str
    document: str | None = None

    def words(self) -> list[str]:
        """Returns the command's words, without any comment or redirection of its input."""
        try:
            words = shlex.split(_HERE.sub("", self.text), comments=True)
        except ValueError as error:
            raise Failure(f"cannot read this line: {str(error).lower()}", BAD_INPUT) from None
        if operator := next((word for word in words if word in _OPERATORS), None):
            raise Failure(f"the sandbox is no shell, and has no `{operator}`", BAD_INPUT)
        return words


class Lines:
    """Standard input, as commands. At a terminal it prompts, and lines can be edited."""

    def __init__(self, prompt: Callable[[], str]) -> None:
        self.is_terminal = sys.stdin.isatty()
        self._prompt = prompt
        self._number = 0
        self._room = MOST_CHARACTERS
        if self.is_terminal:
            with suppress(ImportError):
                import readline  # noqa: F401
        else:
            stream = io.BufferedReader(sys.stdin.buffer)  # type: ignore[type-var]
            encoding = json.detect_encoding(stream.peek(4)[:4])
            self._pipe = io.TextIOWrapper(stream, encoding, errors="surrogateescape")

    def next(self) -> Line | None:
        """Returns the next line, or None at the end. Raises Failure if no more can be read."""
        self._room = MOST_CHARACTERS
        if (text := self._read(self._prompt())) is None:
            return None
        number, text = self._number, text.translate(_AS_MEANT).strip()
        if text.startswith("#"):
            return Line(number, "")
        while text.endswith("\\") and (more := self._read("> ")) is not None:
            text = text[:-1] + more.translate(_AS_MEANT).rstrip()
        if not (here := _HERE.search(text)):
            return Line(number, text)
        document: list[str] = []
        while (more := self._read("> ")) is not None:
            if more.strip() == here[2]:
                return Line(number, text, "".join(document))
            document.append(more + "\n")
        raise Failure(f"line {number}: no line {here[2]} ends its here-document", BAD_INPUT)

    def close(self) -> None:
        """Lets go of standard input, and leaves it open."""
        if not self.is_terminal:
            self._pipe.detach().detach()

    def _read(self, prompt: str) -> str | None:
        self._number += 1
        try:
            text = input(prompt) + "\n" if self.is_terminal else self._pipe.readline(self._room + 1)
        except EOFError:
            return None
        except UnicodeError:
            raise Failure("the script is not UTF-8 text; save it as UTF-8", BAD_INPUT) from None
        self._room -= len(text)
        if self._room < 0:
            cause = f"a command has at most {MOST_CHARACTERS:,} characters"
            raise Failure(f"line {self._number}: {cause}", BAD_INPUT)
        if "\0" in text:
            raise Failure(f"line {self._number} is not text; save the script as UTF-8", BAD_INPUT)
        return text.removesuffix("\n") if text else None
