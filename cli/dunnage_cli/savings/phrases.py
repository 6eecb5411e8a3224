"""Words the figures of a savings report, in the same way for a terminal and for a page."""

from collections import defaultdict
from typing import NamedTuple

from dunnage.model.ebs import HOURS_A_MONTH
from dunnage_cli.savings.report import KeptReport, NodesReport, SavingsReport
from dunnage_cli.terminal import counted


class KeptGroup(NamedTuple):
    """The nodes that are kept for one reason, the dearest first."""

    why: str
    nodes: list[KeptReport]

    @property
    def hourly_cost(self) -> float:
        return sum(node["hourlyCost"] or 0 for node in self.nodes)


def monthly(hourly: float) -> str:
    """Returns dollars an hour as whole dollars a month, such as `$1,402`."""
    dollars = round(hourly * HOURS_A_MONTH)
    return f"{'-' if dollars < 0 else ''}${abs(dollars):,}"


def monthly_cost(nodes: NodesReport) -> str:
    """Returns some nodes' monthly cost, with a plus sign if any of them has no price."""
    if nodes["unpricedNodes"] and not nodes["hourlyCost"]:
        return "no price"
    return monthly(nodes["hourlyCost"]) + ("+" if nodes["unpricedNodes"] else "")


def headline(report: SavingsReport) -> str:
    """Returns the report's outcome as one sentence."""
    now, steady = report["now"], report["steady"]
    saving = now["hourlyCost"] - steady["hourlyCost"]
    if now["unpricedNodes"] and not (now["hourlyCost"] or steady["hourlyCost"]):
        return "No saving is known, as no node has a price."
    if not now["nodes"] and steady["nodes"]:
        return f"These pods would cost {monthly(steady['hourlyCost'])} a month."
    if monthly(saving) == monthly(0):
        return "The cost would stay as it is."
    if saving < 0:
        return f"The cost would rise by {monthly(-saving)} a month."
    whole = "the priced nodes' cost" if now["unpricedNodes"] else "the cost"
    share = saving / now["hourlyCost"]
    return f"Dunnage would save {monthly(saving)} a month, {share:.0%} of {whole}."


def what_it_takes(report: SavingsReport) -> str:
    """Returns the nodes that go and come, and the evictions, in words."""
    steady, removed = report["steady"], len(report["removed"])
    launched = steady["nodes"] - len(report["kept"])
    if not (removed or launched):
        return "No node is launched or removed."
    if not removed:
        return f"It launches {counted(launched, 'node')}."
    instead = f"replaces {counted(removed, 'node')} with {launched:,}"
    words = (
        f"It {instead if launched else 'removes ' + counted(removed, 'node')} "
        f"and moves {counted(steady['movedPods'], 'pod')}."
    )
    if (total := steady["evictions"]) > steady["movedPods"]:
        words += f" As nodes go a few at a time, some pods move again: {total:,} evictions in all."
    return words


def kept_groups(report: SavingsReport) -> list[KeptGroup]:
    """Returns the kept nodes by reason: those without a price first, and then the dearest."""
    by_reason: dict[str, list[KeptReport]] = defaultdict(list)
    for node in sorted(report["kept"], key=lambda node: -(node["hourlyCost"] or 0)):
        by_reason[node["why"]].append(node)
    groups = [KeptGroup(why, nodes) for why, nodes in by_reason.items()]
    return sorted(groups, key=lambda group: (bool(group.hourly_cost), -group.hourly_cost))


def sentence(phrase: str) -> str:
    """Returns a phrase with a capital at its start, unless it starts with a field's name."""
    return phrase[:1].upper() + phrase[1:] if phrase.partition(" ")[0].islower() else phrase
