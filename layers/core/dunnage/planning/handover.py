"""Decides which pending pods are left to a Karpenter in the same cluster, and for how long.

Both would otherwise buy a node for one pod. What Karpenter can serve is only estimated, so a pod
that it has not served by a deadline becomes ours.
"""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import product
from typing import NamedTuple

from dunnage.config.schema.node_labels import WELL_KNOWN
from dunnage.config.type_filter import type_labels, types_meeting
from dunnage.model import labels
from dunnage.model.buffers import is_placeholder
from dunnage.model.caps import NODES
from dunnage.model.catalog import InstanceType
from dunnage.model.cluster import Rival
from dunnage.model.pods import Pod, PodShape
from dunnage.model.pricing import OF_THE_TYPE
from dunnage.model.requirements import Requirements
from dunnage.model.resources import CPU, MEMORY, PODS, STORAGE, Resources
from dunnage.model.situation import Situation
from dunnage.model.taints import untolerated
from dunnage.planning.allocatable import default_machine

# Karpenter makes a NodeClaim within seconds, and gives up on one that has not joined in 15 minutes.
CLAIM_WITHIN = timedelta(minutes=5)
INITIALISE_WITHIN = timedelta(minutes=15)

_ON_EVERY_POOL = WELL_KNOWN | {labels.REGISTERED, labels.INITIALIZED}
_MOST_NOTES = 5


class Deferral(NamedTuple):
    """The choice to leave the pods of one shape to Karpenter."""

    message: str
    lasts: timedelta  # from when a pod became unschedulable


def deferral(situation: Situation, shape: PodShape) -> Deferral | None:
    """Returns why and how long pods of this shape are left to Karpenter, or None if they aren't."""
    able, full = [], []
    for rival in situation.cluster.rivals:
        is_starting = len(_stuck_claims(situation, rival)) < len(rival.starting_claims)
        if (rival.is_stopped and not is_starting) or not (hosts := _hosts(situation, rival, shape)):
            continue
        message = f"it is left to Karpenter's pool {rival.name}"
        if is_starting:  # that node may be this pod's
            return Deferral(message, INITIALISE_WITHIN)
        if any(_is_within_limits(rival, instance_type) for instance_type in hosts):
            able.append(Deferral(message, CLAIM_WITHIN))
        else:
            full.append(Deferral(f"{message}, which has reached its limits", timedelta.max))
    # Our copy of a full pool counts only our nodes, so buying in it would double the limits.
    if not able and full and not _has_a_pool_of_ours(situation, shape):
        return full[0]
    return next(iter(able), None)


def left_to_karpenter(situation: Situation, pods: Sequence[Pod]) -> list[Pod]:
    """Returns those of one shape's pending pods that Karpenter still has time to serve."""
    deferred = deferral(situation, pods[0].shape)
    return [
        pod
        for pod in pods
        if deferred
        and (
            is_placeholder(pod)
            or situation.now - (pod.unschedulable_since or pod.created_at) < deferred.lasts
        )
    ]


def stuck_claim_notes(situation: Situation) -> list[str]:
    """Returns a note for each pool of Karpenter's with NodeClaims that are past their deadline."""
    minutes = INITIALISE_WITHIN // timedelta(minutes=1)
    notes = []
    for rival in situation.cluster.rivals:
        if stuck := _stuck_claims(situation, rival):
            more = f" (and {len(stuck) - 1} more)" if stuck[1:] else ""
            notes.append(
                f"Karpenter's NodeClaim {stuck[0]}{more} of pool {rival.name} has not initialised"
                f" in {minutes} minutes, so no pod is left waiting for it"
            )
    return notes[:_MOST_NOTES]


def could_meet(pool: Requirements, term: Requirements) -> bool:
    """Returns whether a pool could give a node the labels that a term asks for.

    Any pool can give the well-known labels. Any other label must be named by the pool.
    """
    named = {key for key, _ in pool.terms}
    term = Requirements.of((labels.ALIASES.get(key, key), allowed) for key, allowed in term.terms)
    return not (pool & term).is_impossible and all(
        key in named or key in _ON_EVERY_POOL or allowed.absent for key, allowed in term.terms
    )


def _stuck_claims(situation: Situation, rival: Rival) -> list[str]:
    claims = sorted(rival.starting_claims.items())
    return [name for name, made_at in claims if situation.now - made_at >= INITIALISE_WITHIN]


def _terms(shape: PodShape) -> Iterator[Requirements]:
    """Yields each set of labels that suits both a pod and its volumes."""
    return (own & volumes for own, volumes in product(shape.node_terms, shape.volume_terms))


def _hosts(situation: Situation, rival: Rival, shape: PodShape) -> list[InstanceType]:
    """Returns the instance types on which a pool of Karpenter's could run the pod."""
    if untolerated(rival.taints, shape.tolerations):
        return []
    catalog = situation.catalog
    names = {
        name
        for term in _terms(shape)
        if could_meet(rival.requirements, term)
        for name in types_meeting(rival.requirements & term, catalog)
    }
    if not names:
        return []
    stated = {name for overlay in situation.config.overlays.values() for name in overlay.capacity}
    if shape.requests.keys() - OF_THE_TYPE - stated:
        return []
    # Disks and pod limits depend on Karpenter's class, which is not read.
    counted = OF_THE_TYPE - {STORAGE, PODS}
    need = Resources((name, amount) for name, amount in shape.requests.items() if name in counted)
    daemons = [
        daemon.shape
        for daemon in situation.cluster.daemons
        if untolerated(rival.taints, daemon.shape.tolerations) is None
    ]
    return [
        instance_type
        for instance_type in map(catalog.types.__getitem__, names)
        if need.fits(room := default_machine(instance_type).allocatable)
        and _fits_beside(daemons, instance_type, need, room)
    ]


def _fits_beside(
    daemons: Sequence[PodShape], instance_type: InstanceType, need: Resources, room: Resources
) -> bool:
    """Returns whether the cpu and memory fit beside the daemons that are sure to run on a type."""
    known = {**type_labels(instance_type), labels.OS: "linux"}
    running = [
        daemon.requests
        for daemon in daemons
        if any(term.matches(known) for term in daemon.node_terms)
    ]
    return all(
        need[name] + sum(requests[name] for requests in running) <= room[name]
        for name in (CPU, MEMORY)
    )


def _is_within_limits(rival: Rival, instance_type: InstanceType) -> bool:
    added = default_machine(instance_type).capacity + Resources({NODES: 1})
    return all(added[name] <= spare for name, spare in rival.spare.items())


def _has_a_pool_of_ours(situation: Situation, shape: PodShape) -> bool:
    """Returns whether a pool that Karpenter does not launch for could admit the pod."""
    theirs = {rival.name for rival in situation.cluster.rivals if not rival.is_stopped}
    return any(
        could_meet(
            pool.requirements & Requirements.from_labels({**pool.labels, labels.POOL: name}), term
        )
        for name, pool in situation.config.pools.items()
        if name not in theirs
        and pool.replicas is None
        and untolerated(pool.taints, shape.tolerations) is None
        for term in _terms(shape)
    )
