"""Reads the conditions that `expect` checks and `wait` waits for."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from dunnage.config.faults import suggestion
from dunnage_cli.failures import BAD_INPUT, Failure
from dunnage_cli.rehearsal.rehearsal import Rehearsal
from dunnage_cli.terminal import counted
from dunnage_sandbox.alarms import ALARMS

FORMS = "`[no] alarm [NAME]`, `N pending`, `N nodes`, `[no] instance NODE` or `[no] output TEXT`"


class Condition(NamedTuple):
    """A test of the simulation, and a phrase that says how things stand."""

    holds: Callable[[], bool]
    actual: Callable[[], str]


def condition(rehearsal: Rehearsal, words: Sequence[str]) -> Condition:
    """Returns the condition that the words spell, such as `no alarm` or `0 pending`."""
    world, raised = rehearsal.world, rehearsal.alarms.raised
    match words:
        case ["no", "pending" | "nodes" as noun]:
            return condition(rehearsal, ["0", noun])
        case ["no", "alarm" | "alarms" | "instance" | "output", *_]:
            opposite = condition(rehearsal, words[1:])
            return Condition(lambda: not opposite.holds(), opposite.actual)
        case ["alarm" | "alarms", *names] if len(names) <= 1:
            wanted = set(map(_alarm, names)) or ALARMS.keys()
            return Condition(
                lambda: not raised.keys().isdisjoint(wanted),
                lambda: f"the alarms raised are {', '.join(raised) or 'none'}",
            )
        case [count, "pending"] if _is_count(count):
            return _counting(int(count), "pending pod", lambda: len(world.cluster.pending))
        case [count, "node" | "nodes"] if _is_count(count):
            return _counting(int(count), "node", lambda: len(world.cluster.nodes))
        case ["instance", name]:
            named = [one for one in world.ec2.machines.values() if name in (one.id, one.name)]
            machine = named[-1] if named else rehearsal.machine(name)
            return Condition(
                lambda: machine.state != "terminated", lambda: f"{machine.id} is {machine.state}"
            )
        case ["output", _, *_]:
            # Output is wrapped, so the words may be on any lines.
            text, printed = " ".join(" ".join(words[1:]).split()), rehearsal.last_output
            is_there = text in " ".join(printed.split())
            did = "did" if is_there else "did not"
            return Condition(lambda: is_there, lambda: f"the last command {did} print it")
        case _:
            raise Failure(f"a condition is {FORMS}", BAD_INPUT)


def _is_count(word: str) -> bool:
    return word.isdecimal() and len(word) < 10


def _counting(wanted: int, noun: str, count: Callable[[], int]) -> Condition:
    return Condition(lambda: count() == wanted, lambda: f"the cluster has {counted(count(), noun)}")


def _alarm(name: str) -> str:
    if name not in ALARMS:
        hint = suggestion(name, ALARMS) or "; see `alarms`"
        raise Failure(f"there is no alarm {name}{hint}", BAD_INPUT)
    return name
