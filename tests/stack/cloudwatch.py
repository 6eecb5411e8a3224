"""What CloudWatch would make of a sandbox's log lines: their metrics, and answers to queries.

It knows only the part of the Logs Insights language that the template uses, and refuses the rest.
"""

import json
import re
from collections import defaultdict
from math import ceil

from tests.stack.stacks import Stack

_STATISTICS = {
    "count": len,
    "latest": lambda values: values[-1],
    "max": max,
    "pct": lambda values, rank: sorted(values)[ceil(len(values) * int(rank) / 100) - 1],
}


def lines_of(world, function=None):
    calls = [call for call in world.lambdas.invocations if function in (None, call.function)]
    return [json.loads(line) for call in calls for line in call.lines]


def published(world):
    """Returns the values of each metric, by its namespace, name and dimensions."""
    values = defaultdict(list)
    for line in lines_of(world):
        for group in line.get("_aws", {}).get("CloudWatchMetrics", ()):
            for keys in group["Dimensions"]:
                dimensions = frozenset((key, line[key]) for key in keys)
                for name in (metric["Name"] for metric in group["Metrics"]):
                    assert len(line[name]) <= 100, "CloudWatch would drop the line"
                    values[group["Namespace"], name, dimensions] += line[name]
    return dict(values)


def values(world, name):
    return [value for key, own in published(world).items() if key[1] == name for value in own]


def ask(world, name):
    """Returns the rows that a saved query gives, each a tuple of its groups and its columns."""
    stack = Stack()
    query = stack.resources[f"{name}Query"]
    (group,) = query["LogGroupNames"]
    lines = lines_of(world, group.removeprefix("dunnage-").removesuffix("logs"))
    rows = [
        line
        | {"@timestamp": number}
        | {f"facts.{key}": fact for key, fact in line.get("facts", {}).items()}
        for number, line in enumerate(lines)
    ]
    for command in " ".join(query["QueryString"].split()).split(" | "):
        verb, _, rest = command.partition(" ")
        rows = {"filter": _filter, "fields": _fields, "stats": _stats, "sort": _sort}[verb](
            rows, rest
        )
    return [tuple(row.values()) for row in rows]


def _filter(rows, terms):
    for term in terms.split(" and "):
        if equal := re.fullmatch(r"(\S+) = '(.*)'", term):
            rows = [row for row in rows if row.get(equal[1]) == equal[2]]
        else:
            field, least = term.split(" >= ")
            rows = [row for row in rows if row.get(field) is not None and row[field] >= int(least)]
    return rows


def _fields(rows, names):
    return [{name: row[name] for name in names.split(", ")} for row in rows]


def _stats(rows, text):
    columns, keys = (re.split(r", (?=[a-z])", part) for part in text.split(" by "))
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return [
        dict(zip(keys, group, strict=True)) | dict(_column(own, column) for column in columns)
        for group, own in groups.items()
    ]


def _column(rows, text):
    function, arguments, alias = re.fullmatch(r"(\w+)\((.*)\) as (\w+)", text).groups()
    field, *rest = arguments.split(", ")
    present = rows if field == "*" else [row[field] for row in rows if row[field] is not None]
    return alias, _STATISTICS[function](present, *rest) if present else None


def _sort(rows, text):
    field = text.removesuffix(" desc")
    return sorted(rows, key=lambda row: row[field], reverse=field != text)
