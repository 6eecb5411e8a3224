"""Lets code that has moved be called as it was released: with a `Turn`, and by the old keywords."""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from types import FunctionType
from typing import Any

from dunnage.compat.renamed import ARGUMENTS

# A released `Turn` stands for these two arguments, and holds them under these attributes.
_OF_A_TURN = {"PassState": "state", "PassReport": "report"}


def with_released_signature(member: Any) -> Any:
    """Returns a function's adapter, a class with its methods adapted in place, or a constant."""
    if isinstance(member, type):
        return _adapted_class(member) if member.__module__.startswith("dunnage") else member
    return _adapted(member) if isinstance(member, FunctionType) else member


def renamed_keywords(function: Callable[..., Any]) -> dict[str, str]:
    """Returns the function's argument for each released keyword that it lacks."""
    parameters = inspect.signature(function).parameters
    return {
        released: current
        for released, candidates in ARGUMENTS
        for current in candidates
        if current in parameters and released not in parameters
    }


def parts_of_a_turn(function: Callable[..., Any]) -> list[str]:
    """Returns the attributes of a `Turn` that the function takes in its place, in order."""
    parameters = inspect.signature(function).parameters.values()
    kinds = (getattr(parameter.annotation, "__name__", "") for parameter in parameters)
    return [_OF_A_TURN[kind] for kind in kinds if kind in _OF_A_TURN]


@cache
def _adapted_class(owner: type) -> type:
    for name, member in list(vars(owner).items()):
        if isinstance(member, FunctionType):
            setattr(owner, name, _adapted(member))
        elif isinstance(member, classmethod | staticmethod) and inspect.isfunction(member.__func__):
            setattr(owner, name, type(member)(_adapted(member.__func__)))
    return owner


@cache
def _adapted(function: Callable[..., Any]) -> Callable[..., Any]:
    keywords, parts = renamed_keywords(function), parts_of_a_turn(function)
    if not keywords and not parts:
        return function

    def expanded(argument: Any) -> list[Any]:
        is_a_turn = parts and getattr(argument, "is_a_turn", False)
        return [getattr(argument, part) for part in parts] if is_a_turn else [argument]

    @wraps(function)
    def adapter(*positional: Any, **named: Any) -> Any:
        if "turn" in named:
            positional = (*positional, named.pop("turn"))
        for released in keywords.keys() & named.keys():
            named[keywords[released]] = named.pop(released)
        return function(*(part for given in positional for part in expanded(given)), **named)

    return adapter
