"""Reports what failed launches have taught, for `status` and `explain`.

Each kind of report has a builder, and a function that words it for people.
"""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from typing import TypedDict

from dunnage.model.backoff import Cause, workload_of
from dunnage.model.blame import Suspect, Trait
from dunnage.model.cluster import Cluster
from dunnage.model.configuration import Config
from dunnage.model.pods import Pod
from dunnage.model.supply import Supply
from dunnage_cli.terminal import counted
from dunnage_cli.times import clock_time

_MOST_NAMED = 5
_MOST_PHRASES = 12


class BackoffReport(TypedDict):
    """The launches that have failed one workload, with the diagnosis of the last."""

    workload: str
    example: str  # one of its pods, or its static pool
    pools: list[str]
    cause: Cause
    finding: str
    remedy: str
    rounds: int  # of launches that have failed in a row
    inForce: bool  # it gets no nodes but trials
    nextTrial: str | None  # None if it is not in force, or a trial is under way


class SuspectReport(TypedDict):
    """A value, such as a zone or a family, that launches avoid where their pods allow."""

    trait: Trait
    value: str
    nodeClass: str | None  # None for every class
    why: str
    denied: bool  # by a policy
    until: str | None  # None for as long as its cause can be seen


class ShortfallReport(TypedDict):
    """The room that a class's nodes have turned out to lack, and that plans allow for."""

    nodeClass: str
    allocatable: dict[str, str]  # what kubelet offers less than was estimated
    daemons: dict[str, str]  # what pods that come with each node take, beyond the DaemonSets
    learnedAt: str


class RefusalReport(TypedDict):
    """A workload that kube-scheduler keeps refusing, though its pods seem to fit ready nodes."""

    workload: str
    example: str | None  # one of its pods; None if the cluster could not be read
    schedulerMessage: str


def backoff_report(supply: Supply, workload: str) -> BackoffReport:
    """Returns the report of a workload that has a back-off."""
    backoff, trial = supply.backoffs[workload], supply.trials.get(workload)
    return BackoffReport(
        workload=workload,
        example=backoff.example,
        pools=sorted(backoff.pools),
        cause=backoff.cause,
        finding=backoff.finding,
        remedy=backoff.remedy,
        rounds=backoff.rounds,
        inForce=backoff.is_in_force,
        nextTrial=trial.isoformat() if trial else None,
    )


def next_launch(backoff: BackoffReport, now: datetime) -> str:
    """Returns a phrase that says what is launched next for a workload, and when."""
    if not backoff["inForce"]:
        return "one more round of nodes may be launched, unlike the last where the pods allow"
    if backoff["nextTrial"] is None:
        return "a trial node is under way"
    if datetime.fromisoformat(backoff["nextTrial"]) <= now:
        return "a trial node is due"
    return f"one trial node at {clock_time(backoff['nextTrial'], now)}"


def suspect_report(suspect: Suspect) -> SuspectReport:
    return SuspectReport(
        trait=suspect.trait,
        value=suspect.value,
        nodeClass=suspect.node_class or None,
        why=suspect.why,
        denied=suspect.is_denied,
        until=suspect.until.isoformat() if suspect.until else None,
    )


def suspect_phrases(suspects: Collection[SuspectReport], now: datetime) -> Iterator[str]:
    """Yields what is avoided, until when and why. Those with one cause and end share a phrase."""
    groups: dict[tuple[str | None, str, str], list[SuspectReport]] = {}
    for suspect in suspects:
        end = suspect["until"]
        until = f"until {clock_time(end, now)}" if end else "while this lasts"
        # A denial's message may name its type, and a policy can deny hundreds.
        cause = "" if suspect["denied"] else suspect["why"]
        groups.setdefault((suspect["nodeClass"], until, cause), []).append(suspect)
    for (node_class, until, _), group in groups.items():
        values = named([f"{suspect['trait']} {suspect['value']}" for suspect in group])
        scope = f" for class {node_class}" if node_class else ""
        yield f"{values}{scope} {until}: {group[0]['why']}"


def shortfall_reports(supply: Supply, config: Config) -> list[ShortfallReport]:
    """Returns the shortfalls of the classes as they are configured."""
    return [
        ShortfallReport(
            nodeClass=name,
            allocatable=shortfall.allocatable.quantities(),
            daemons=shortfall.daemons.quantities(),
            learnedAt=shortfall.learned_at.isoformat(),
        )
        for name, node_class in sorted(config.classes.items())
        if (shortfall := supply.shortfalls.get(node_class.digest))
    ]


def shortfall_phrase(shortfall: ShortfallReport) -> str:
    """Returns a phrase that says how much room a class's nodes lack."""
    findings = []
    if shortfall["allocatable"]:
        findings.append(f"offer less than was estimated, by {amounts(shortfall['allocatable'])}")
    if shortfall["daemons"]:
        findings.append(f"come with pods that take {amounts(shortfall['daemons'])}")
    return f"nodes of class {shortfall['nodeClass']} {' and '.join(findings)}; plans allow for it"


def refusal_reports(supply: Supply, cluster: Cluster | None) -> list[RefusalReport]:
    """Returns the refused workloads, less those of which the cluster has no pending pod left."""
    examples: dict[str, Pod] = {}
    for pod in cluster.pending if cluster and supply.refused else ():
        examples.setdefault(workload_of(pod), pod)
    return [
        RefusalReport(
            workload=workload,
            example=example.key if example else None,
            schedulerMessage=example.scheduler_message if example else "",
        )
        for workload in sorted(supply.refused)
        if (example := examples.get(workload)) or cluster is None
    ]


def abridged(phrases: Iterable[str]) -> list[str]:
    """Returns the first few phrases, and one that counts the rest."""
    whole = list(phrases)
    rest = [f"more ({len(whole) - _MOST_PHRASES:,} lines), which `-o json` lists"]
    return whole if len(whole) <= _MOST_PHRASES + 1 else whole[:_MOST_PHRASES] + rest


def amounts(quantities: dict[str, str]) -> str:
    """Returns resources such as `cpu 1, memory 2Gi`."""
    return ", ".join(f"{name} {amount}" for name, amount in quantities.items())


def named(names: list[str]) -> str:
    """Returns the first few names, and a count of the rest."""
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {counted(rest, 'other')}" if rest > 0 else "")
