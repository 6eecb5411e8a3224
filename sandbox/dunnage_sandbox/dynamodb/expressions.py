"""Evaluates condition and update expressions on top-level attributes named by placeholders."""

import operator
import re
from collections.abc import Callable, Mapping
from decimal import Decimal, localcontext
from functools import lru_cache
from typing import Any

Value = Mapping[str, Any]  # such as {"N": "3"}
Item = dict[str, Value]
Bindings = Mapping[str, Any]  # #name: attribute name, and :value: Value
Test = Callable[[Item, Bindings], bool]

_TOKEN = re.compile(r"[#:]?\w+|<>|<=|>=|\S")
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class InvalidRequestError(Exception):
    """The error for a request that DynamoDB would answer with a ValidationException."""


@lru_cache(maxsize=1024)
def placeholders(expression: str) -> frozenset[str]:
    """Returns every `#name` and `:value` in an expression."""
    return frozenset(token for token in _TOKEN.findall(expression) if token[0] in "#:")


class _Tokens:
    def __init__(self, expression: str) -> None:
        self._expression = expression
        self.unread: list[str] = _TOKEN.findall(expression)[::-1]

    def accept(self, word: str) -> bool:
        is_next = bool(self.unread) and self.unread[-1].upper() == word.upper()
        if is_next:
            self.unread.pop()
        return is_next

    def take(self, *starts: str) -> str:
        if not self.unread or not self.unread[-1].startswith(starts):
            raise self.unexpected()
        return self.unread.pop()

    def unexpected(self) -> InvalidRequestError:
        where = repr(self.unread[-1]) if self.unread else "the end"
        return InvalidRequestError(f"the sandbox cannot read {self._expression!r} at {where}")


@lru_cache(maxsize=1024)
def condition(expression: str) -> Test:
    """Compiles a condition expression into a function of an item and the placeholders' values."""
    tokens = _Tokens(expression)
    test = _either(tokens)
    if tokens.unread:
        raise tokens.unexpected()
    return test


def _either(tokens: _Tokens) -> Test:
    left = _both(tokens)
    if not tokens.accept("OR"):
        return left
    right = _either(tokens)
    return lambda item, bound: left(item, bound) or right(item, bound)


def _both(tokens: _Tokens) -> Test:
    left = _single(tokens)
    if not tokens.accept("AND"):
        return left
    right = _both(tokens)
    return lambda item, bound: left(item, bound) and right(item, bound)


class _Bracketed:
    def __init__(self, inner: Test) -> None:
        if isinstance(inner, _Bracketed):
            raise InvalidRequestError("The expression has redundant parentheses")
        self._inner = inner

    def __call__(self, item: Item, bound: Bindings) -> bool:
        return self._inner(item, bound)


def _single(tokens: _Tokens) -> Test:
    if tokens.accept("("):
        inner = _Bracketed(_either(tokens))
        tokens.take(")")
        return inner
    if (exists := tokens.accept("attribute_exists")) or tokens.accept("attribute_not_exists"):
        _, name, _ = tokens.take("("), tokens.take("#"), tokens.take(")")
        return lambda item, bound: (bound[name] in item) == exists
    left, sign, right = tokens.take("#", ":"), tokens.take("<", "=", ">"), tokens.take("#", ":")
    return lambda item, bound: _compare(
        _operand(left, item, bound), sign, _operand(right, item, bound)
    )


def _operand(token: str, item: Item, bound: Bindings) -> Value | None:
    return item.get(bound[token]) if token[0] == "#" else bound[token]


def _compare(left: Value | None, sign: str, right: Value | None) -> bool:
    if left is None or right is None or left.keys() != right.keys():
        return sign == "<>"
    [(kind, first)], [second] = left.items(), right.values()
    if kind == "N":
        first, second = Decimal(first), Decimal(second)
    if sign in _ORDERINGS:
        return bool(_ORDERINGS[sign](first, second))
    return bool(first == second) == (sign == "=")


@lru_cache(maxsize=1024)
def _changes(expression: str) -> tuple[tuple[str, str, str], ...]:
    """Parses an update expression into changes: a verb, a #name and a :value, if it has one."""
    tokens = _Tokens(expression)
    verbs = ["SET", "ADD", "REMOVE"]
    changes: list[tuple[str, str, str]] = []
    while tokens.unread or not changes:
        verb = next((verb for verb in verbs if tokens.accept(verb)), None)
        if verb is None:
            raise tokens.unexpected()
        verbs.remove(verb)
        while True:
            name = tokens.take("#")
            if verb == "SET":
                tokens.take("=")
            changes.append((verb, name, "" if verb == "REMOVE" else tokens.take(":")))
            if not tokens.accept(","):
                break
    return tuple(changes)


def updated(item: Item, expression: str, bound: Bindings, *, keys: Item) -> Item:
    """Returns a copy of an item with an update expression applied."""
    result, touched = item | keys, set(keys)
    for verb, placeholder, value in _changes(expression):
        name = bound[placeholder]
        if name in touched:
            raise InvalidRequestError(f"{name} is part of the key, or is updated twice")
        touched.add(name)
        if verb == "SET":
            result[name] = bound[value]
        elif verb == "REMOVE":
            result.pop(name, None)
        else:
            result[name] = _sum(result.get(name, {"N": "0"}), bound[value])
    return result


def _sum(left: Value, right: Value) -> Value:
    if "N" not in left or "N" not in right:
        raise InvalidRequestError("An operand in the update expression has an incorrect data type")
    with localcontext(prec=38):
        return {"N": str(Decimal(left["N"]) + Decimal(right["N"]))}


def size_of(item: Mapping[str, Value]) -> int:
    """Returns an item's size in bytes, as DynamoDB counts it against its limits."""
    size = 0
    for name, value in item.items():
        text = value.get("S")
        # Most values are ASCII strings, and every write is measured.
        is_plain = type(text) is str and len(value) == 1 and text.isascii()
        size += len(name) + (len(value["S"]) if is_plain else _size_of_value(value))
    return size


def _size_of_value(value: Value) -> int:
    [(kind, content)] = value.items()
    match kind, content:
        case "S", str():
            return len(content.encode())
        case "N", str():
            return len(content) // 2 + 2
        case "B", bytes():
            return len(content)
        case "BOOL" | "NULL", bool():
            return 1
        case "L", list():
            return 3 + sum(1 + _size_of_value(element) for element in content)
        case "M", dict():
            return 3 + len(content) + size_of(content)
    raise InvalidRequestError(f"{value!r} is not an attribute value that the sandbox knows")
