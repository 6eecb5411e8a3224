"""Renders a savings report as one HTML page that loads nothing and runs no script."""

from collections.abc import Mapping
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from dunnage_cli.claims import percent
from dunnage_cli.savings.charts import Bar, bars, cost_by_evictions
from dunnage_cli.savings.markup import Child, tag
from dunnage_cli.savings.phrases import (
    KeptGroup,
    headline,
    kept_groups,
    monthly,
    monthly_cost,
    sentence,
    what_it_takes,
)
from dunnage_cli.savings.report import SavingsReport
from dunnage_cli.terminal import counted

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_ARROW = "\N{RIGHTWARDS ARROW}"
_MOST_TYPES, _MOST_REASONS = 6, 8


def page(report: SavingsReport) -> str:
    """Returns the page, in ASCII so that it survives any shell's redirection."""
    style = Element("style")
    style.text = files("dunnage_cli.savings").joinpath("page.css").read_text("ascii")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", "Dunnage savings report"),
        style,
    )
    read_at = report["readAt"][:16].replace("T", " ")
    header = tag(
        "header",
        tag("p.kicker", f"Savings report \N{MIDDLE DOT} cluster as read at {read_at} UTC"),
        tag("h1", headline(report).removesuffix(".")),
        tag("p", what_it_takes(report)),
    )
    main = tag(
        "main",
        header,
        _figures(report),
        _pools(report),
        tag("div.pair", _evictions(report), _types(report)),
        _options(report),
        _kept(report),
        _method(report),
    )
    html = tag("html", head, tag("body", main), lang="en")
    return f"<!DOCTYPE html>\n{tostring(html, 'us-ascii', 'html').decode()}\n"


def _section(title: str, remark: Child, *body: Child) -> Element:
    return tag("section", tag("h2", title), tag("p.remark", remark), body)


def _figures(report: SavingsReport) -> Element:
    now, steady = report["now"], report["steady"]
    cpu, memory = (
        f"{percent(before)} {_ARROW} {percent(after)}"
        for before, after in (
            (now["cpuRequested"], steady["cpuRequested"]),
            (now["memoryRequested"], steady["memoryRequested"]),
        )
    )
    unpriced = f", {now['unpricedNodes']:,} of them with no price" if now["unpricedNodes"] else ""
    yearly = 12 * (now["hourlyCost"] - steady["hourlyCost"])
    figures = (
        ("A month now", monthly_cost(now), counted(now["nodes"], "node") + unpriced),
        ("With Dunnage", monthly_cost(steady), counted(steady["nodes"], "node") + unpriced),
        (
            "Saved in a year" if yearly >= 0 else "Added in a year",
            monthly(abs(yearly)),
            "if the pods stay as they are",
        ),
        ("CPU requested", cpu, f"memory {memory}"),
    )
    return tag(
        "dl.figures",
        (
            tag("div", tag("dt", name), tag("dd", tag("b", value), tag("small", remark)))
            for name, value, remark in figures
        ),
    )


def _legend() -> Child:
    return tag("span.key.now"), "now", tag("span.key.steady"), "with Dunnage"


def _pools(report: SavingsReport) -> Element | None:
    rows = [
        (
            pool["name"],
            f"{pool['now']['nodes']:,} {_ARROW} {counted(pool['steady']['nodes'], 'node')}",
            [
                Bar(nodes["hourlyCost"], monthly_cost(nodes), kind)
                for kind, nodes in (("now", pool["now"]), ("steady", pool["steady"]))
            ],
        )
        for pool in report["pools"]
    ]
    unused = {"now": report["now"]["unusedCommitments"]}
    unused["steady"] = report["steady"]["unusedCommitments"]
    if any(unused.values()):
        group = [Bar(cost, monthly(cost), kind) for kind, cost in unused.items()]
        rows.append(("Unused commitments", "paid for all the same", group))
    return _section("Monthly cost by pool", _legend(), bars(rows)) if rows else None


def _evictions(report: SavingsReport) -> Element | None:
    if not report["steady"]["evictions"]:
        return None
    remark = "The monthly cost, as pods are evicted and restart."
    return _section("What it takes", remark, cost_by_evictions(report["steps"]))


def _types(report: SavingsReport) -> Element:
    def listed(title: str, counts: Mapping[str, int]) -> Element:
        shown = list(counts.items())[:_MOST_TYPES]
        others = sum(counts.values()) - sum(count for _, count in shown)
        rows = [*shown, ("of other types", others)] if others else shown
        cells = (tag("tr", tag("td.number", f"{n:,}"), tag("td", name)) for name, n in rows)
        return tag("table", tag("caption", title), cells)

    now, steady = report["now"]["instanceTypes"], report["steady"]["instanceTypes"]
    both = tag("div.types", listed("Now", now), listed("With Dunnage", steady))
    return _section("Instance types", "The nodes before and after.", both)


def _options(report: SavingsReport) -> Element | None:
    steady = report["steady"]["hourlyCost"]
    rows = [
        (
            sentence(option["change"]),
            sentence(option["caveat"]),
            [Bar(saving := steady - option["hourlyCost"], monthly(saving), "option")],
        )
        for option in report["options"]
    ]
    remark = "Saved each month on top of the above, by one change alone. They do not add up."
    return _section("Further savings", remark, tag("div.wide", bars(rows))) if rows else None


def _kept(report: SavingsReport) -> Element | None:
    if not (groups := kept_groups(report)):
        return None
    shown, rest = groups[:_MOST_REASONS], groups[_MOST_REASONS:]
    more = tag("summary", counted(len(rest), "more reason"))
    return _section(
        f"Why {counted(len(report['kept']), 'node')} would stay",
        "Open a reason to see its nodes.",
        map(_reason, shown),
        tag("details.more", more, map(_reason, rest)) if rest else None,
    )


def _reason(group: KeptGroup) -> Element:
    cost = f"{monthly(group.hourly_cost)} a month" if group.hourly_cost else "no price"
    amount = tag("small", f"{counted(len(group.nodes), 'node')}, {cost}")
    nodes = (
        tag("li", node["node"], tag("small", f"{node['instanceType']}, {node['pool']}"))
        for node in group.nodes
    )
    return tag(
        "details", tag("summary", tag("span", sentence(group.why)), amount), tag("ul", nodes)
    )


def _method(report: SavingsReport) -> Element:
    method = (
        "These figures are a forecast. Dunnage's planner was run on the cluster's present pods and "
        "requests until it had nothing more to move. Nothing was changed."
    )
    notes = (tag("li", f"{sentence(note).replace('`', '')}.") for note in report["notes"])
    return _section("Prices and assumptions", method, tag("ul", tag("li", report["prices"]), notes))
