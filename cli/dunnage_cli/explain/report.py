"""Defines the report of `dunnage explain`."""

from typing import Literal, NotRequired, TypedDict

from dunnage.model.situation import Situation
from dunnage_cli.claims import ClaimReport
from dunnage_cli.explain.removal_rules import RemovalRules
from dunnage_cli.feedback import BackoffReport, ShortfallReport, SuspectReport
from dunnage_cli.shortages import ShortageReport

Kind = Literal["Pod", "Node"]
Verdict = tuple[str, str]  # a word for programs, and what follows the subject's name for people


class ExplainReport(TypedDict):
    """What happens to one pod or node, and why. A key that does not apply is left out."""

    kind: Kind
    name: str
    verdict: str
    message: str
    problems: list[str]
    # Of a pod:
    cause: NotRequired[str]  # if it gets no node: the verdict, or a more exact word than that
    requests: NotRequired[dict[str, str]]
    schedulerMessage: NotRequired[str]
    refusedByScheduler: NotRequired[bool]  # for minutes, though it seems to fit a ready node
    shortages: NotRequired[list[ShortageReport]]
    # Of a node:
    node: NotRequired[ClaimReport]
    removal: NotRequired[RemovalRules]
    # Of either:
    backoffs: NotRequired[list[BackoffReport]]
    suspects: NotRequired[list[SuspectReport]]
    shortfalls: NotRequired[list[ShortfallReport]]


def bare_report(
    kind: Kind, name: str, verdict: Verdict, situation: Situation | None = None
) -> ExplainReport:
    """Returns a report with only the keys that every subject has."""
    is_shadow = situation and situation.config.settings.shadow
    return ExplainReport(
        kind=kind,
        name=name,
        verdict=verdict[0],
        message=verdict[1],
        problems=["the stack is in shadow mode, and acts on none of this"] if is_shadow else [],
    )
