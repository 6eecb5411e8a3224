"""Writes the tables of removal policy in docs/disruption.md, from the table that the code reads."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from pathlib import Path

from dunnage.model import removal_policy
from dunnage.model.removal_policy import CallOff, Deadline, Protection, RemovalPolicy, Replacement

PAGE = Path(__file__).parents[1] / "docs" / "disruption.md"
_START = "<!-- These two tables are written by `python -m scripts.removal_table`. -->\n"
_END = "<!-- End of the generated tables. -->\n"

_PROTECTIONS = {
    Protection.VETO: "Veto",
    Protection.VETO_WITHOUT_GRACE: "Veto, unless the pool has a grace period",
    Protection.DELAY: "Delay",
    Protection.IGNORED: "Ignored",
}
_REPLACEMENTS = {
    Replacement.NONE: "Not needed",
    Replacement.REQUIRED: "First, or the node stays",
    Replacement.AWAITED: "First, if one can be had",
    Replacement.ALONGSIDE: "Not waited for",
}
_SHORT_MINUTES = removal_policy.LONGEST_REPAIR_DRAIN // timedelta(minutes=1)
_DEADLINES = {
    Deadline.NONE: "None",
    Deadline.GRACE_PERIOD: "The grace period",
    Deadline.SHORT: f"The grace period, and {_SHORT_MINUTES} minutes at most",
    Deadline.EC2: "The grace period, or EC2's",
}
_CALL_OFFS = {
    CallOff.PAUSE: "a pause",
    CallOff.OPERATOR: "an operator",
    CallOff.RECOVERY: "recovery",
    CallOff.LOST_REPLACEMENT: "a lost replacement",
    CallOff.NEW_POD: "a new pod",
    CallOff.EXTRA_LAUNCH: "an extra launch",
    CallOff.STUCK: "being stuck",
    CallOff.SETTING: "a setting",
}


def page() -> str:
    """Returns the page with its generated tables brought up to date."""
    before, _, rest = PAGE.read_text(encoding="utf-8").partition(_START)
    _, _, after = rest.partition(_END)
    starts = _table(
        ("Reason", "When", "Pool budgets", "Pods' protections", "The node's annotation"),
        map(_what_keeps_the_node, removal_policy.POLICIES),
    )
    drains = _table(
        ("Reason", "Replacement", "Deadline of the drain", "Called off by"),
        map(_how_the_drain_runs, removal_policy.POLICIES),
    )
    return f"{before}{_START}\n{starts}\n{drains}\n{_END}{after}"


def _what_keeps_the_node(policy: RemovalPolicy) -> Sequence[str]:
    return (
        _name(policy),
        policy.when,
        "Apply" if policy.is_voluntary else "Ignored",
        _PROTECTIONS[policy.pods],
        _PROTECTIONS[policy.node_annotation],
    )


def _how_the_drain_runs(policy: RemovalPolicy) -> Sequence[str]:
    causes = ", ".join(_CALL_OFFS[cause] for cause in CallOff if cause in policy.called_off_by)
    return (
        _name(policy),
        _REPLACEMENTS[policy.replacement],
        _DEADLINES[policy.deadline],
        causes.capitalize() or "Nothing",
    )


def _name(policy: RemovalPolicy) -> str:
    is_shared = sum(row.reason == policy.reason for row in removal_policy.POLICIES) > 1
    return f"`{policy.reason}`" + (f" ({policy.notice})" if is_shared else "")


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |\n" for cells in (headings, *rows)]
    return "".join([lines[0], "|---" * len(headings) + "|\n", *lines[1:]])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
