"""Renders what an operator would look up in CloudWatch and SQS: alarms, logs and dead letters."""

import json
from collections.abc import Iterator
from datetime import timedelta

from dunnage_cli.rehearsal.rehearsal import Rehearsal
from dunnage_cli.terminal import Cell, plain, table
from dunnage_cli.wrapping import labelled
from dunnage_sandbox.alarms import ALARMS

_TIME_WIDTH = 10


def alarm_lines(rehearsal: Rehearsal) -> Iterator[Cell]:
    """Yields a table of the alarms, each with its state and its metric's latest value."""
    rows = []
    for name, alarm in ALARMS.items():
        since, value = rehearsal.alarms.raised.get(name), rehearsal.alarms.latest(alarm)
        state = "OK" if since is None else plain(f"ALARM since {_time(rehearsal, since)}", "red")
        rows.append((name, state, "-" if value is None else f"{value:,.0f}", alarm.metric))
    yield from table(("ALARM", "STATE", ">LAST", "METRIC"), rows, fold=False)


def log_lines(rehearsal: Rehearsal, function: str, count: int) -> Iterator[Cell]:
    """Yields the last entries of a function's log, each at the start of its invocation."""
    entries: list[tuple[float, str]] = []
    for invocation in reversed(rehearsal.world.lambdas.invocations):
        if invocation.function == function and len(entries) < count:
            records = (record for record in map(json.loads, invocation.lines) if "level" in record)
            texts = [
                " ".join((record["level"], record["message"], *_facts(record.get("facts") or {})))
                for record in records
            ]
            if invocation.outcome not in ("running", "done"):
                texts.append(f"ERROR The invocation {invocation.outcome}: {invocation.error or ''}")
            entries[:0] = ((invocation.started, text) for text in texts)
    for elapsed, text in entries[-count:]:
        yield from labelled(_time(rehearsal, elapsed), text, _TIME_WIDTH, "dim")
    if not entries:
        yield f"The {function} function has logged nothing."


def dead_letter_lines(rehearsal: Rehearsal) -> Iterator[Cell]:
    """Yields each event in the dead-letter queue, with the instances that it is about."""
    for event in rehearsal.dead_letters.messages:
        detail = event["detail"]
        entities = (entity["entityValue"] for entity in detail.get("affectedEntities", ()))
        about = detail.get("instance-id") or ", ".join(entities)
        yield from labelled(event["time"][11:19], f"{event['detail-type']}: {about}", _TIME_WIDTH)
    if not rehearsal.dead_letters.messages:
        yield "The dead-letter queue is empty."


def _facts(facts: dict[str, object]) -> Iterator[str]:
    return (f"{name}={value}" for name, value in facts.items() if value is not None)


def _time(rehearsal: Rehearsal, elapsed: float) -> str:
    return f"{rehearsal.world.clock.start + timedelta(seconds=elapsed):%H:%M:%S}"
