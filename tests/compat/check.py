"""Prints each released name that is missing, or whose arguments or value have changed.

It runs in a process of its own, since importing by a released path adapts classes in place.
"""

import inspect
import re
from functools import cache
from importlib import import_module
from pathlib import Path

from dunnage.compat.signatures import parts_of_a_turn, renamed_keywords

RELEASED = Path(__file__).with_name("released.txt")


def fault_of(line):
    parts = re.fullmatch(r"([\w.]*):([\w.]*)(?:\((.*)\)| == (.*))?", line)
    module, dotted, arguments, value = parts.groups()
    try:
        member = import_module(module)
        for name in filter(None, dotted.split(".")):
            if inspect.isclass(member) and not hasattr(member, name) and _sets(member, name):
                return ""
            member = getattr(member, name)
    except (ImportError, AttributeError) as error:
        return str(error)
    if dotted and dotted.partition(".")[0] not in _star_import(module):
        return "`import *` leaves it out"
    if value is not None:
        return "" if str(member.value) == value else f"its value is {member.value}"
    return "" if arguments is None else _other_arguments(member, arguments.split())


@cache
def _star_import(module):
    names = {}
    exec(f"from {module} import *", names)
    return names


def _sets(owner, attribute):
    """Whether instances have an attribute that their class does not."""
    ours = [base for base in owner.__mro__ if base.__module__.startswith("dunnage")]
    return any(
        attribute in inspect.get_annotations(base)
        or attribute
        in getattr(getattr(inspect.unwrap(base.__init__), "__code__", 0), "co_names", ())
        for base in ours
    )


def _other_arguments(function, released):
    keywords = renamed_keywords(function) if hasattr(function, "__wrapped__") else {}
    parameters = [
        parameter
        for parameter in inspect.signature(inspect.unwrap(function)).parameters.values()
        if parameter.name not in ("self", "cls", "_cls")
        and parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    ]
    if released[:1] == ["turn"] and hasattr(function, "__wrapped__"):
        released, parameters = released[1:], parameters[len(parts_of_a_turn(function)) :]
    by_name = {parameter.name: parameter for parameter in parameters}
    positional = [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY]
    for place, word in enumerate(released):
        if word == "*":
            continue
        name = keywords.get(word.rstrip("="), word.rstrip("="))
        parameter = by_name.pop(name, None)
        if parameter is None:
            return f"it lacks the argument {word}"
        if "*" not in released[:place] and positional[place : place + 1] != [name]:
            return f"its argument {word} has moved"
        if word.endswith("=") and parameter.default is parameter.empty:
            return f"its argument {word} has lost its default"
    required = [name for name, parameter in by_name.items() if parameter.default is parameter.empty]
    return f"it requires the new arguments {required}" if required else ""


if __name__ == "__main__":
    for line in RELEASED.read_text().splitlines():
        if fault := fault_of(line):
            print(f"{line}: {fault}")
