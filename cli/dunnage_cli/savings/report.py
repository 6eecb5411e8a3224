"""Defines the report that `dunnage savings -o json` prints, and builds it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import TypedDict

from dunnage.model.claims import Claim
from dunnage.model.cluster import Cluster
from dunnage.model.ebs import HOURS_A_MONTH
from dunnage.model.resources import CPU, MEMORY
from dunnage.model.situation import Situation
from dunnage_cli.claims import name_of
from dunnage_cli.drift_forecast import RemovedReport, removed_json
from dunnage_cli.feedback import named
from dunnage_cli.plan_json import CatalogReport, catalog_json
from dunnage_cli.savings.changes import Change, possible_changes
from dunnage_cli.savings.costs import Costs, costs_of, is_priced
from dunnage_cli.savings.effort import Effort
from dunnage_cli.savings.node_groups import handed_over
from dunnage_cli.savings.notes import notes_on, prices_of
from dunnage_cli.savings.outlook import Outlook, outlook_of, with_unpriced_frozen
from dunnage_cli.savings.start import without_delays
from dunnage_cli.savings.steady import WORK_AFTER_A_CHANGE, settle

# An option that saves less than this share of the steady cost is left out.
LEAST_SAVING = 0.005
_SHARE_BEFORE_OPTIONS = 0.5  # of the progress bar


class NodesReport(TypedDict):
    """Some nodes and their cost in dollars. The cost leaves out the nodes that have no price."""

    hourlyCost: float
    nodes: int
    unpricedNodes: int
    instanceTypes: dict[str, int]


class ClusterReport(NodesReport):
    """All of a cluster's nodes."""

    unusedCommitments: float  # part of `hourlyCost`, and of no pool's
    cpuRequested: float | None  # the share of what the nodes offer
    memoryRequested: float | None


class SteadyReport(ClusterReport):
    """The cluster once nothing more moves."""

    evictions: int  # as the planner makes them within the budgets, which may move a pod twice
    movedPods: int
    finished: bool  # or else the search was cut short


class PoolReport(TypedDict):
    """A pool or a node group."""

    name: str
    now: NodesReport
    steady: NodesReport
    movedPods: int  # those that leave its nodes


class KeptReport(TypedDict):
    """A node that runs now and still does in the steady state."""

    node: str
    why: str
    pool: str
    instanceType: str
    hourlyCost: float | None


class OptionReport(TypedDict):
    """A change, with the cluster's steady cost if it is the only one that is made."""

    change: str
    hourlyCost: float
    nodes: int
    evictions: int  # beyond those of the steady state
    caveat: str


class StepReport(TypedDict):
    """The cost after one round of the planner, and the evictions up to then."""

    evictions: int
    hourlyCost: float


class SavingsReport(TypedDict):
    """What a cluster costs, would cost, and could cost."""

    now: ClusterReport
    steady: SteadyReport
    monthlySaving: float
    pools: list[PoolReport]
    removed: list[RemovedReport]
    kept: list[KeptReport]
    options: list[OptionReport]
    steps: list[StepReport]
    readAt: str
    catalog: CatalogReport
    prices: str  # the same in words, with any commitments and overlays
    notes: list[str]


def savings_report(
    situation: Situation,
    notes: Sequence[str] = (),
    on_progress: Callable[[str, float], None] = lambda doing, share: None,
) -> SavingsReport:
    """Returns the report on a cluster. `notes` are listed after its own."""
    outlook = outlook_of(
        situation,
        lambda share: on_progress("Finding the steady state", share * _SHARE_BEFORE_OPTIONS),
    )
    now, steady, run = outlook.now, outlook.steady, outlook.run
    return {
        "now": _cluster(now, situation.cluster),
        "steady": {
            **_cluster(steady, run.situation.cluster),
            "evictions": run.evictions,
            "movedPods": len(run.moved),
            "finished": run.is_finished,
        },
        "monthlySaving": round((now.hourly - steady.hourly) * HOURS_A_MONTH, 2),
        "pools": _pools(outlook),
        "removed": removed_json(outlook),
        "kept": [_kept(claim, why, steady) for claim, why in outlook.kept().items()],
        "options": sorted(_options(outlook, on_progress), key=lambda option: option["hourlyCost"]),
        "steps": list(_steps(outlook)),
        "readAt": f"{situation.now:%Y-%m-%dT%H:%M:%SZ}",
        "catalog": catalog_json(situation.catalog),
        "prices": prices_of(situation),
        "notes": [*notes_on(outlook), *notes],
    }


def _nodes(claims: Collection[Claim], costs: Costs) -> NodesReport:
    types = Counter(sorted(claim.instance_type or "unknown" for claim in claims))
    return {
        "hourlyCost": round(sum(costs.by_claim.get(claim.id, 0) for claim in claims), 6),
        "nodes": len(claims),
        "unpricedNodes": sum(not is_priced(claim) for claim in claims),
        "instanceTypes": dict(types.most_common()),
    }


def _cluster(costs: Costs, cluster: Cluster) -> ClusterReport:
    return {
        **_nodes(costs.claims, costs),
        "hourlyCost": round(costs.hourly, 6),
        "unusedCommitments": round(costs.unused_commitments, 6),
        "cpuRequested": _requested(cluster, CPU),
        "memoryRequested": _requested(cluster, MEMORY),
    }


def _requested(cluster: Cluster, resource: str) -> float | None:
    nodes = [node for node in cluster.nodes if not node.is_fargate]
    offered = sum(node.allocatable[resource] for node in nodes)
    asked = sum(pod.shape.requests[resource] for n in nodes for pod in cluster.pods_on(n.name))
    return round(asked / offered, 4) if offered else None


def _pools(outlook: Outlook) -> list[PoolReport]:
    now, steady, moved = outlook.now, outlook.steady, Counter(outlook.run.moved.values())

    def part(costs: Costs, pool: str) -> NodesReport:
        return _nodes([claim for claim in costs.claims if claim.pool == pool], costs)

    pools = [
        PoolReport(name=name, now=part(now, name), steady=part(steady, name), movedPods=moved[name])
        for name in sorted({claim.pool for claim in (*now.claims, *steady.claims)})
    ]
    return sorted(pools, key=lambda pool: -pool["now"]["hourlyCost"])


def _kept(claim: Claim, why: str, costs: Costs) -> KeptReport:
    cost = costs.by_claim.get(claim.id)
    return {
        "node": name_of(claim),
        "why": why,
        "pool": claim.pool,
        "instanceType": claim.instance_type,
        "hourlyCost": None if cost is None else round(cost, 6),
    }


def _steps(outlook: Outlook) -> Iterator[StepReport]:
    yield {"evictions": 0, "hourlyCost": round(outlook.now.hourly, 6)}
    for evictions, claims in outlook.run.history:
        costs = costs_of(outlook.run.situation, claims, outlook.other_claims)
        yield {"evictions": evictions, "hourlyCost": round(costs.hourly, 6)}


def _options(outlook: Outlook, on_progress: Callable[[str, float], None]) -> Iterator[OptionReport]:
    """Yields each change that saves more, by running the planner on from the steady state."""
    changes = [(one, outlook.other_claims) for one in possible_changes(outlook.run.situation)]
    if outlook.groups_left:
        changes.append((_take_over(outlook), []))

    def on_work(number: int, spent: float) -> None:
        done = (number + spent / (spent + WORK_AFTER_A_CHANGE)) / len(changes)
        share = _SHARE_BEFORE_OPTIONS + (1 - _SHARE_BEFORE_OPTIONS) * done
        on_progress(f"Pricing option {number + 1} of {len(changes)}", share)

    for number, (change, others) in enumerate(changes):
        run = settle(change.situation, Effort(partial(on_work, number)), change.nodes)
        costs = costs_of(run.situation, run.situation.claims, others)
        if costs.hourly < outlook.steady.hourly * (1 - LEAST_SAVING):
            yield {
                "change": change.description,
                "hourlyCost": round(costs.hourly, 6),
                "nodes": len(costs.claims),
                "evictions": run.evictions,
                "caveat": change.caveat,
            }


def _take_over(outlook: Outlook) -> Change:
    groups, claims = outlook.groups_left, outlook.other_claims
    situation = handed_over(outlook.run.situation, groups, assume=True)
    return Change(
        f"let Dunnage take over {named([group.pool.name for group in groups])}",
        "this assumes pools with the same labels and taints, and comparable instance types",
        without_delays(with_unpriced_frozen(situation, claims)),
        frozenset(map(name_of, claims)),
    )
