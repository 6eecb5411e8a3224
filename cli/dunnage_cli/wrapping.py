"""Wraps text to the width of an ordinary terminal, whether or not the output goes to one."""

import re
from collections.abc import Iterable, Iterator
from textwrap import TextWrapper

from rich.text import Text

from dunnage_cli.terminal import line, plain

WIDTH = 80
_COMMAND = re.compile(r"`[^`]*`")
_UNBROKEN_SPACE = "\0"  # `plain` escapes it, so no text holds one


def wrapped(
    text: object, style: str = "", *, first: str = "", rest: str = "", keep_first_word: bool = False
) -> list[Text]:
    """Returns text as lines that start with `first`, and then with `rest`.

    A command in backticks is never broken, so that it can be copied, nor is a path that
    `keep_first_word` keeps. Another word is broken only if it is too long for a line of its own.
    """
    escaped = plain(text).plain
    guarded = _COMMAND.sub(lambda command: command[0].replace(" ", _UNBROKEN_SPACE), escaped)
    room = WIDTH - max(len(first), len(rest))
    words: list[str] = []
    for word in guarded.split(" "):
        is_whole = "`" in word or (len(word) <= WIDTH if words else keep_first_word)
        words += [word] if is_whole else re.findall(f".{{1,{room}}}", word)
    wrapper = TextWrapper(WIDTH, first, rest, break_long_words=False, break_on_hyphens=False)
    head, *tail = wrapper.wrap(" ".join(words)) or [first.rstrip()]
    # A long word, such as an ARN, gives up some of its indent rather than be broken.
    lines = [head, *(more if "`" in more else more[-WIDTH:] for more in tail)]
    return [Text(written.replace(_UNBROKEN_SPACE, " "), style=style) for written in lines]


def labelled(
    label: str, text: object, width: int, style: str = "", *, keep_first_word: bool = False
) -> Iterator[Text]:
    """Yields a label in a column of this width, with the text wrapped beside it."""
    indent = " " * width
    head, *tail = wrapped(text, first=indent, rest=indent, keep_first_word=keep_first_word)
    yield line(plain(label.ljust(width), style), head[width:])
    yield from tail


def paragraphs(texts: Iterable[object], style: str = "") -> list[Text]:
    """Returns each text wrapped, with its further lines indented."""
    return [written for text in texts for written in wrapped(text, style, rest="  ")]
