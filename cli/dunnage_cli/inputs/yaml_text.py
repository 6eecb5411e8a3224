"""Parses YAML into plain values, straight from the parser's events.

PyYAML's own loader crashes on deep nesting, lets a repeated key hide the first, and reads `1.10`
as 1.1 and `012` as 10. Here only true, false, null and plain integers stop being text, so a
number means the same quoted or bare.
"""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

import yaml

from dunnage.config.faults import FieldPath
from dunnage_cli.inputs.syntax import MAX_DEPTH, TOO_DEEP, Documents, Unreadable

MAX_ALIASED_MIB = 64
_BYTES_A_VALUE = 8

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_TYPED = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}
_UNTYPED = {f"tag:yaml.org,2002:{name}" for name in ("str", "binary", "timestamp", "map", "seq")}
_TAGS = {"!", *_TYPED, *_UNTYPED}
_NO_BREAK_SPACE = "\u00a0"
_PASTED = "replace the non-breaking spaces, which come of copying from a web page"
# The first that matches the parser's complaint, followed by the lines that it is about.
_ADVICE = {
    _NO_BREAK_SPACE: _PASTED,
    "\ufeff": "a byte-order mark is in mid-file; give each file its own -f instead of joining them",
    "\n *```": "remove Markdown's ``` lines",
    "\n *(//|/\\*)": "a comment starts with #, and JSON has none",
    "\n *\t": "indent with spaces, not tabs",
    "cannot start any token": "quote a value that starts with @, ` or %",
    "mapping values are not allowed": "check the indentation, and quote a value that holds ': '",
    "did not find expected key": "check the indentation and the quotes",
    "expected alphabetic or numeric": "quote a value that starts with * or &",
}


def read_yaml(text: str) -> Documents:
    """Returns the documents in YAML text. Raises Unreadable, with the line and advice."""

    @cache
    def located() -> _Builder:
        return _Builder(text, lines={})

    return Documents(_Builder(text).documents, lambda path: located().line_of(path))


@dataclass(frozen=True, slots=True)
class _Anchored:
    """The value that a YAML anchor names, with its size and depth once aliases are expanded."""

    value: Any
    size: int
    height: int


class _Builder:
    """Builds plain values from the parser's events. Given `lines`, it records each one's line."""

    def __init__(self, text: str, lines: dict[tuple[int, str | int], int] | None = None) -> None:
        self.documents: list[Any] = []
        self._lines = lines  # by a container's identity and a step into it
        self._anchors: dict[str, _Anchored] = {}
        self._size = self._aliased = self._deepest = 0
        try:
            self._next: Any = yaml.CSafeLoader(text).get_event
            while (event := self._next()) is not None:
                if type(event) is yaml.DocumentStartEvent:
                    self._append(self.documents, self._next(), 0)
        except yaml.MarkedYAMLError as error:
            raise _syntax_error(error, text) from None
        except yaml.reader.ReaderError as error:
            line = text.encode()[: error.position].count(b"\n") + 1
            raise Unreadable(f"is not valid YAML: {error.reason}", line) from None

    def line_of(self, path: FieldPath) -> int | None:
        assert self._lines is not None
        value: Any = self.documents
        line = None
        for step in path:
            if (id(value), step) not in self._lines:
                break
            line, value = self._lines[id(value), step], value[step]
        return line

    def _value(self, event: Any, depth: int) -> Any:
        if type(event) is yaml.AliasEvent:
            return self._alias(event, depth)
        if event.anchor is None:
            return self._built(event, depth)
        size, deepest, self._deepest = self._size, self._deepest, depth
        value = self._built(event, depth)
        self._anchors[event.anchor] = _Anchored(value, self._size - size, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return value

    def _built(self, event: Any, depth: int) -> Any:
        if event.tag is not None and event.tag not in _TAGS:
            raise _at(event, f"the YAML tag {event.tag} is not supported")
        if type(event) is yaml.ScalarEvent:
            text = event.value
            self._size += _BYTES_A_VALUE + len(text)
            if not (event.implicit[0] or event.tag in _TYPED):
                return text
            return int(text) if _INTEGER.fullmatch(text) else _WORDS.get(text, text)
        self._size += _BYTES_A_VALUE
        self._reach(event, depth + 1)
        if type(event) is yaml.MappingStartEvent:
            return self._mapping(depth + 1)
        items: list[Any] = []
        while type(item := self._next()) is not yaml.SequenceEndEvent:
            self._append(items, item, depth + 1)
        return items

    def _append(self, items: list[Any], event: Any, depth: int) -> None:
        if self._lines is not None:
            self._lines[id(items), len(items)] = event.start_mark.line + 1
        items.append(self._value(event, depth))

    def _mapping(self, depth: int) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        merged: list[Any] = []
        while type(event := self._next()) is not yaml.MappingEndEvent:
            is_text = type(event) is yaml.ScalarEvent and event.anchor is None
            key = event.value if is_text else self._value(event, depth)
            if not isinstance(key, str):
                raise _at(event, "a key must be text; if this is a {{ template }}, render it first")
            is_bare = is_text and event.implicit[0]
            if is_bare and _NO_BREAK_SPACE in key:  # it looks like an indent, and hides the field
                raise _at(event, _PASTED)
            if key in fields and depth == 1:
                raise _at(event, f"{key} is given twice; is a --- missing above?")
            self._size += len(key)
            value = self._value(self._next(), depth)
            # Helm charts often repeat a label, which hides nothing.
            if fields.get(key, value) != value:
                raise _at(event, f"{key} is given twice, with different values")
            if is_bare and key == "<<":
                merged += value if isinstance(value, list) else [value]
                if not all(isinstance(source, dict) for source in merged):
                    raise _at(event, "<< merges only mappings")
            else:
                fields[key] = value
                if self._lines is not None:
                    self._lines[id(fields), key] = event.start_mark.line + 1
        for defaults in merged:
            fields |= {key: value for key, value in defaults.items() if key not in fields}
        return fields

    def _alias(self, event: Any, depth: int) -> Any:
        anchored = self._anchors.get(event.anchor)
        if anchored is None:
            raise _at(event, f"*{event.anchor} names no anchor that ends before it")
        self._size += anchored.size
        self._aliased += anchored.size
        if self._aliased > MAX_ALIASED_MIB * 2**20:
            raise _at(event, f"its YAML aliases stand for more than {MAX_ALIASED_MIB} MiB")
        self._reach(event, depth + anchored.height)
        return anchored.value

    def _reach(self, event: Any, depth: int) -> None:
        if depth > self._deepest:
            self._deepest = depth
            if depth > MAX_DEPTH:
                raise _at(event, TOO_DEEP)


def _at(event: Any, cause: str) -> Unreadable:
    return Unreadable(cause, event.start_mark.line + 1)


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> Unreadable:
    """Returns the parser's error with advice on its likely cause.

    PyYAML's errors have no codes, so this is the one place that reads their wording. That decides
    only what the message says: the file is refused either way.
    """
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    if "nesting depth" in str(error.problem):  # the scanner reads ahead, and has a limit too
        return Unreadable(TOO_DEEP, line)
    cause = f"is not valid YAML: {error.problem}"
    if error.context_mark and error.context_mark.line + 1 != line:
        cause += f" {error.context} from line {error.context_mark.line + 1}"
    evidence = "\n".join([cause, *text.split("\n", line)[max(0, line - 3) : line]])
    advice = [advice for sign, advice in _ADVICE.items() if re.search(sign, evidence)]
    return Unreadable("; ".join([cause, *advice[:1]]), line)
