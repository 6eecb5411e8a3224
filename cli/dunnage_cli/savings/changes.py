"""Lists the changes to a cluster's pools and pods whose further saving is worth pricing."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

from dunnage.config.checks_pools import allowed_types
from dunnage.model import labels
from dunnage.model.cluster import PodBudget
from dunnage.model.labels import DO_NOT_DISRUPT
from dunnage.model.pods import Pod
from dunnage.model.pools import Budget, Consolidation, Pool
from dunnage.model.requirements import Requirements, ValueSet
from dunnage.model.situation import Situation
from dunnage.model.supply import Image
from dunnage.planning.removal.blockers import movable
from dunnage.planning.removal.candidates import runs_to_completion
from dunnage_cli.feedback import named
from dunnage_cli.savings.comparable_types import comparable_types, with_types
from dunnage_cli.savings.costs import is_priced
from dunnage_cli.terminal import counted


@dataclass(frozen=True, slots=True)
class Change:
    """Something that the cluster's owner could do, and the situation that would follow."""

    description: str
    caveat: str
    situation: Situation
    nodes: frozenset[str]  # the names of those that it bears on


def possible_changes(situation: Situation) -> list[Change]:
    """Returns the changes that would alter something in a settled situation."""
    changes = (
        _allow_spot(situation),
        _allow_arm64(situation),
        _of_pools(situation, _wider, "allow more instance types in {}", _OTHER_PROCESSORS),
        _of_pools(situation, _consolidating, "let {} consolidate", "pods are evicted to do so"),
        _lift_annotations(situation),
        _relax_pod_budgets(situation),
        _of_pods(
            situation,
            lambda pod: not pod.owner_kind,
            lambda pod: replace(pod, owner_kind="ReplicaSet"),
            "give a controller to {}",
            "nothing recreates a pod without one, so it is never evicted",
        ),
        _of_pods(
            situation,
            runs_to_completion,
            lambda pod: replace(pod, owner_kind="ReplicaSet", runs_to_completion=False),
            "wait for the jobs to end, and pack their successors: {}",
            "this needs no change, if as many jobs keep coming",
        ),
    )
    return [change for change in changes if change and change.nodes]


_OTHER_PROCESSORS = "a vCPU of one family may be slower than that of another"


def _of_pools(
    situation: Situation,
    changed: Callable[[Pool, Situation], Pool],
    description: str,
    caveat: str,
) -> Change:
    """Returns the change that passes each pool in use through `changed`, static pools aside."""
    config, in_use = situation.config, {claim.pool for claim in situation.claims}
    pools = {
        name: new
        for name, pool in config.pools.items()
        if name in in_use and pool.replicas is None and (new := changed(pool, situation)) != pool
    }
    subject = f"{'pool' if len(pools) == 1 else 'pools'} {named(list(pools))}"
    return Change(
        description.format(subject),
        caveat,
        replace(situation, config=replace(config, pools={**config.pools, **pools})),
        frozenset(claim.node or "" for claim in situation.claims if claim.pool in pools),
    )


def _allow_spot(situation: Situation) -> Change | None:
    if not any(offering.spot for offering in situation.catalog.offerings.values()):
        return None
    caveat = "EC2 may take a spot node back at two minutes' notice"
    return _of_pools(situation, _with_spot, "allow spot in {}", caveat)


def _with_spot(pool: Pool, _: Situation) -> Pool:
    allowed = pool.requirements.get(labels.CAPACITY_TYPE)
    if allowed.allows(labels.SPOT):
        return pool
    kinds = [labels.SPOT, *filter(allowed.allows, (labels.ON_DEMAND, labels.RESERVED))]
    others = (term for term in pool.requirements.terms if term[0] != labels.CAPACITY_TYPE)
    requirements = Requirements.of([*others, (labels.CAPACITY_TYPE, ValueSet.of("In", kinds))])
    return replace(pool, requirements=requirements)


def _allow_arm64(situation: Situation) -> Change:
    caveat = "every image must be built for arm64 too"
    change = _of_pools(situation, _with_arm64, "allow arm64 in {}", caveat)
    # A class that names one image gets the like for arm64.
    arm64 = Image("", Requirements.from_labels({labels.ARCH: "arm64"}))
    pools = change.situation.config.pools.values()
    changed = {pool.node_class for pool in pools if pool != situation.config.pools[pool.name]}
    classes = {
        name: replace(found, images=(*found.images, arm64)) if name in changed else found
        for name, found in situation.supply.classes.items()
    }
    supply = replace(situation.supply, classes=classes)
    return replace(change, situation=replace(change.situation, supply=supply))


def _with_arm64(pool: Pool, situation: Situation) -> Pool:
    types = allowed_types(pool, situation.catalog)
    if any(instance_type.arch == "arm64" for instance_type in types):
        return pool
    return _with_comparable(pool, situation, ["arm64"])


def _wider(pool: Pool, situation: Situation) -> Pool:
    architectures = {kind.arch for kind in allowed_types(pool, situation.catalog)}
    return _with_comparable(pool, situation, architectures)


def _with_comparable(pool: Pool, situation: Situation, architectures: Collection[str]) -> Pool:
    types = allowed_types(pool, situation.catalog)
    names = {instance_type.name for instance_type in types}
    more = comparable_types(types, situation.catalog, architectures) - names
    return with_types(pool, names | more) if more else pool


def _consolidating(pool: Pool, _: Situation) -> Pool:
    """Returns the pool without a policy or a budget that forbids consolidation altogether."""
    is_allowed = pool.consolidation is not Consolidation.WHEN_EMPTY
    return replace(
        pool,
        consolidation=pool.consolidation if is_allowed else Consolidation.WHEN_UNDERUTILIZED,
        consolidate_after=pool.consolidate_after or Pool("", "").consolidate_after,
        budgets=tuple(
            budget if budget.nodes else Budget(reasons=budget.reasons) for budget in pool.budgets
        ),
    )


def _of_pods(
    situation: Situation,
    applies: Callable[[Pod], bool],
    changed: Callable[[Pod], Pod],
    description: str,
    caveat: str,
) -> Change:
    """Returns the change that passes some of the pods on the pools' nodes through `changed`."""
    chosen = {id(pod): pod for pod in _movable_pods(situation) if applies(pod)}
    pods = (changed(pod) if id(pod) in chosen else pod for pod in situation.cluster.pods)
    return Change(
        description.format(counted(len(chosen), "pod")),
        caveat,
        replace(situation, cluster=replace(situation.cluster, pods=tuple(pods))),
        frozenset(pod.node or "" for pod in chosen.values()),
    )


def _lift_annotations(situation: Situation) -> Change:
    of_pods = _of_pods(
        situation,
        lambda pod: pod.protected_until is not None,
        lambda pod: replace(pod, protected_until=None),
        "{}",
        "their pods may then be evicted",
    )
    cluster, priced = of_pods.situation.cluster, set(_priced_nodes(situation))
    annotated = {node.name for node in cluster.nodes if node.protected and node.name in priced}
    nodes = (replace(n, protected=False) if n.name in annotated else n for n in cluster.nodes)
    holders = [of_pods.description] if of_pods.nodes else []
    holders += [counted(len(annotated), "node")] if annotated else []
    return replace(
        of_pods,
        description=f"take {DO_NOT_DISRUPT} off {' and '.join(holders)}",
        situation=replace(situation, cluster=replace(cluster, nodes=tuple(nodes))),
        nodes=of_pods.nodes | annotated,
    )


def _relax_pod_budgets(situation: Situation) -> Change:
    cluster = situation.cluster
    shut = [budget for budget in cluster.budgets if budget.allowed <= 0 and not budget.unreadable]
    pods = list(_movable_pods(situation)) if shut else []
    nodes: dict[PodBudget, set[str]] = {
        budget: {pod.node or "" for pod in pods if budget.covers(pod)} for budget in shut
    }
    keys = [budget.key for budget in shut if nodes[budget]]
    budgets = (replace(one, allowed=1) if nodes.get(one) else one for one in cluster.budgets)
    kind = "PodDisruptionBudget" if len(keys) == 1 else "PodDisruptionBudgets"
    return Change(
        f"let {kind} {named(keys)} allow one eviction",
        "one pod at a time is then down while it moves",
        replace(situation, cluster=replace(cluster, budgets=tuple(budgets))),
        frozenset().union(*nodes.values()),
    )


def _priced_nodes(situation: Situation) -> Iterator[str]:
    return (claim.node for claim in situation.claims if claim.node and is_priced(claim))


def _movable_pods(situation: Situation) -> Iterator[Pod]:
    for name in _priced_nodes(situation):
        yield from movable(situation.cluster.pods_on(name))
