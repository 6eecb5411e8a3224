"""Parses one JSON value, or several in a row as `jq '.items[]'` prints them."""

import json
import re
from bisect import bisect
from collections import Counter
from functools import cached_property
from typing import Any

from dunnage.config.faults import FieldPath
from dunnage_cli.inputs.syntax import (
    MAX_DEPTH,
    MAX_OBJECTS,
    TOO_DEEP,
    TOO_MANY_OBJECTS,
    Documents,
    Unreadable,
)

_SPACE = re.compile(r"\s*")
_PUNCTUATION = re.compile(r"[\s,:]*")
# The escape of a high surrogate with no low one after it, or of a low one with no high one before.
_LONE_SURROGATE = re.compile(
    r"\\u[dD](?:[89abAB]..(?!\\u[dD][c-fC-F])|[c-fC-F](?<![^\\]\\u[dD][89abAB]..\\u[dD].))"
)


class NotJson(Unreadable):
    """The error for text that is not valid JSON, though it may still be valid YAML."""


def read_json(text: str, *, by_hand: bool) -> Documents:
    """Returns the JSON values in the text. As in YAML, a number with a fraction stays text.

    For a file written `by_hand` it also refuses repeated keys and deep nesting, which doubles the
    time.
    """
    hook = _without_repeats if by_hand else None
    decoder = json.JSONDecoder(parse_float=str, parse_constant=str, object_pairs_hook=hook)
    values: list[Any] = []
    starts = []
    offset = _past(_SPACE, text, 0)
    while offset < len(text):
        if len(values) == MAX_OBJECTS:
            raise Unreadable(TOO_MANY_OBJECTS)
        starts.append(offset)
        try:
            value, end = decoder.raw_decode(text, offset)
        except RecursionError:
            raise Unreadable(TOO_DEEP) from None
        except json.JSONDecodeError as error:
            raise NotJson(
                f"is not valid JSON: {error.msg.removesuffix(' at')}", error.lineno
            ) from None
        except ValueError:
            raise Unreadable("holds a number with too many digits") from None
        values.append(value)
        offset = _past(_SPACE, text, end)
    if by_hand:
        _check_depth(values)
    return Documents(values, _Locator(text, starts).line_of)


def may_hold_lone_surrogate(text: str) -> bool:
    """Returns False if no JSON escape in the text is a lone surrogate. It is a quick first test."""
    return _LONE_SURROGATE.search(text) is not None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise Unreadable(f"{key} is given twice in one object")
    return fields


def _check_depth(level: list[Any]) -> None:
    for _ in range(MAX_DEPTH):
        parts = (
            container.values() if isinstance(container, dict) else container
            for container in _containers(level)
        )
        level = [inner for part in parts for inner in part]
    if _containers(level):
        raise Unreadable(TOO_DEEP)


def _containers(values: list[Any]) -> list[Any]:
    return [value for value in values if isinstance(value, dict | list)]


def _past(pattern: re.Pattern[str], text: str, offset: int) -> int:
    match = pattern.match(text, offset)
    return match.end() if match else offset


class _Locator:
    """A map from paths to lines that is built on demand, so that a valid file pays nothing."""

    def __init__(self, text: str, starts: list[int]) -> None:
        self._text = text
        self._starts: dict[int, dict[str | int, int]] = {-1: dict(enumerate(starts))}

    def line_of(self, path: FieldPath) -> int:
        offset = -1
        for step in path:
            if offset not in self._starts:
                self._starts[offset] = self._members(offset)
            if step not in self._starts[offset]:
                break
            offset = self._starts[offset][step]
        return bisect(self._line_ends, offset) + 1

    @cached_property
    def _line_ends(self) -> list[int]:
        return [match.start() for match in re.finditer("\n", self._text)]

    def _members(self, start: int) -> dict[str | int, int]:
        text, skip = self._text, json.JSONDecoder().raw_decode
        members: dict[str | int, int] = {}
        offset = _past(_SPACE, text, start + 1)
        while text[start] in "{[" and text[offset] not in "}]":
            step: str | int = len(members)
            if text[start] == "{":
                step, end = skip(text, offset)
                offset = _past(_PUNCTUATION, text, end)
            members[step] = offset
            offset = _past(_PUNCTUATION, text, skip(text, offset)[1])
        return members
