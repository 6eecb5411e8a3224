"""Implements the sandbox's `break` and `mend`."""

import inspect
from collections.abc import Iterator
from fnmatch import filter as matching

from dunnage.config.faults import suggestion
from dunnage_cli.failures import BAD_INPUT, Failure
from dunnage_cli.rehearsal.rehearsal import Rehearsal
from dunnage_cli.terminal import Cell, show
from dunnage_cli.wrapping import labelled, paragraphs
from dunnage_sandbox.faults import FAULTS


def cause(rehearsal: Rehearsal, name: str, argument: str | None) -> None:
    """Causes a fault, and keeps the action that mends it."""
    parameter = _parameter_of(_known(name))
    if bool(parameter) != (argument is not None):
        raise Failure(f"it is written `break {_usage(name)}`", BAD_INPUT)
    arguments = [] if argument is None else [_value(rehearsal, parameter, argument)]
    key = " ".join([name, *(getattr(value, "name", str(value)) for value in arguments)])
    if key in rehearsal.mends:
        raise Failure(f"{key} is broken already", BAD_INPUT)
    if mend := FAULTS[name](rehearsal.stack, *arguments):
        rehearsal.mends[key] = mend
    show(paragraphs([inspect.getdoc(FAULTS[name])]))


def mend(rehearsal: Rehearsal, name: str | None) -> None:
    """Mends the faults of one name, or else all of them."""
    wanted = _known(name) if name is not None else None
    keys = [key for key in rehearsal.mends if wanted in (None, key.partition(" ")[0])]
    if name and not keys:
        standing = ", ".join(rehearsal.mends) or "nothing"
        raise Failure(f"{name} is not broken, or cannot be undone; `mend` can undo {standing}")
    for key in reversed(keys):
        rehearsal.mends.pop(key)()
    show(paragraphs([f"Mended {', '.join(keys) or 'nothing'}."]))


def fault_lines(rehearsal: Rehearsal) -> Iterator[Cell]:
    """Yields what each fault does, and which are in force."""
    width = max(len(_usage(name)) for name in FAULTS) + 2
    for name, fault in FAULTS.items():
        yield from labelled(_usage(name), inspect.getdoc(fault), width, "bold")
    yield ""
    yield from paragraphs([f"In force: {', '.join(rehearsal.mends) or 'none'}."])


def _known(name: str) -> str:
    if name not in FAULTS:
        hint = suggestion(name, FAULTS) or "; `break` lists them"
        raise Failure(f"there is no fault {name}{hint}", BAD_INPUT)
    return name


def _parameter_of(name: str) -> str:
    """Returns the name of what a fault takes beside the stack, or an empty string."""
    return "".join(list(inspect.signature(FAULTS[name]).parameters)[1:])


def _usage(name: str) -> str:
    return f"{name} {_parameter_of(name).upper()}".strip()


def _value(rehearsal: Rehearsal, parameter: str, written: str) -> object:
    """Returns what a fault's argument names. A node stands for its zone or its type too."""
    market = rehearsal.world.account.market
    nodes = {key: one for one in rehearsal.world.ec2.live() for key in (one.id, one.name)}
    if parameter == "node":
        return rehearsal.machine(written)
    if parameter == "zone" and written not in market.zones:
        if written not in nodes:
            cause = f"there is no zone {written}; the zones are {', '.join(market.zones)}"
            raise Failure(cause, BAD_INPUT)
        return nodes[written].zone
    if parameter == "types" and not matching(market.types, written):
        if written not in nodes:
            raise Failure(f"{written} matches no instance type, as `m5.*` or `*` does", BAD_INPUT)
        return nodes[written].instance_type
    return written
