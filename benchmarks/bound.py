"""Computes a lower bound on the cost of holding a set of pods, without using the planner.

The linear programme may buy fractions of nodes and split pods between them. It knows that a pod
needs a type that could hold it alone, what disks cost, and that pods with a hostname anti-affinity
for each other need a node each. It ignores every other rule, so no real plan costs less.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import highspy

from benchmarks.offerings import Offering, admits, offerings_of
from dunnage.model.constraints import PodSelector
from dunnage.model.labels import HOSTNAME
from dunnage.model.pods import Pod
from dunnage.model.quantity import GIB
from dunnage.model.resources import STORAGE, Resources
from dunnage.model.situation import Situation

# For a class with the default disk: gp3, at least 20 GiB, of which pods get 90% less 1 GiB.
GIB_HOUR = 0.08 / 730
LEAST_GIB = 20
USABLE_SHARE = 0.9


class _Demand(NamedTuple):
    requests: Resources
    admitted: frozenset[int]  # the positions of the offerings that let these pods on
    anti_affinity: PodSelector | None


def lower_bound(situation: Situation, offerings: Sequence[Offering] = ()) -> float:
    """Returns the bound, in dollars an hour, for the pending pods of a cluster with no nodes.

    `offerings` are those of the situation's pools, if they have been listed already.
    """
    offerings = offerings or [
        offering
        for pool in situation.config.pools.values()
        for offering in offerings_of(situation, pool)
    ]
    demands = _demands(situation.cluster.pending, offerings)
    model = highspy.Highs()
    model.silent()
    shares: dict[_Demand, list[highspy.highs_var]] = defaultdict(list)
    for index in _undominated(offerings, demands):
        offering = offerings[index]
        held = {
            demand: model.addVariable()
            for demand in demands
            if index in demand.admitted and demand.requests.fits(offering.room)
        }
        _buy(model, offering, held)
        for demand, share in held.items():
            shares[demand].append(share)
    for demand, pods in demands.items():
        model.addConstr(model.qsum(shares[demand]) >= pods)
    model.minimize()
    if demands and model.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        raise ValueError("some pod fits no type")
    return float(model.getObjectiveValue())


def _buy(model: highspy.Highs, offering: Offering, held: dict[_Demand, highspy.highs_var]) -> None:
    nodes = model.addVariable(obj=offering.option.price)
    for name in sorted({name for demand in held for name in demand.requests}):
        load = model.qsum(
            demand.requests[name] / offering.room[name] * share for demand, share in held.items()
        )
        model.addConstr(load <= nodes)
    for selector in dict.fromkeys(demand.anti_affinity for demand in held if demand.anti_affinity):
        model.addConstr(
            model.qsum(share for demand, share in held.items() if demand.anti_affinity == selector)
            <= nodes
        )
    gib = model.addVariable(obj=GIB_HOUR)
    storage = model.qsum(demand.requests[STORAGE] / GIB * share for demand, share in held.items())
    model.addConstr(gib >= LEAST_GIB * nodes)
    model.addConstr(USABLE_SHARE * gib - nodes >= storage)


def _demands(pods: Iterable[Pod], offerings: Sequence[Offering]) -> Counter[_Demand]:
    admitted: dict[object, frozenset[int]] = {}
    demands: Counter[_Demand] = Counter()
    for pod in pods:
        shape = pod.shape
        asks = shape.node_terms, shape.volume_terms, shape.tolerations
        if asks not in admitted:
            admitted[asks] = frozenset(
                index
                for index, offering in enumerate(offerings)
                if admits(offering.labels, offering.pool.taints, shape)
            )
        demands[_Demand(shape.requests, admitted[asks], _anti_affinity(pod))] += 1
    return demands


def _anti_affinity(pod: Pod) -> PodSelector | None:
    """Returns the selector of a set of pods, this one included, of which a node holds only one."""
    for term in pod.shape.anti_affinities:
        required = term.key == HOSTNAME and term.weight is None
        if required and term.selector.matches(pod.namespace, pod.labels, {}):
            return term.selector
    return None


def _undominated(offerings: Sequence[Offering], demands: Iterable[_Demand]) -> list[int]:
    """Leaves out an offering if one that is no dearer admits the same pods with as much room."""
    allowed_sets = list({demand.admitted for demand in demands})
    asked = {name for demand in demands for name in demand.requests}
    kept: dict[tuple[bool, ...], list[int]] = defaultdict(list)
    for index, offering in sorted(enumerate(offerings), key=lambda pair: pair[1].option.price):
        rivals = kept[tuple(index in allowed_set for allowed_set in allowed_sets)]
        if not any(
            all(offerings[rival].room[name] >= offering.room[name] for name in asked)
            for rival in rivals
        ):
            rivals.append(index)
    return [index for rivals in kept.values() for index in rivals]
