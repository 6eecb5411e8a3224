"""Says why a pod gets no node, in terms that its owner can act on."""

from dataclasses import replace

from dunnage.model import labels
from dunnage.model.caps import Cap, scope_of
from dunnage.model.holdups import Holdup, holdup_of
from dunnage.model.plan import Obstacle
from dunnage.model.pods import PodShape
from dunnage.model.pools import Pool
from dunnage.model.requirements import Requirements
from dunnage.model.resources import format_amount
from dunnage.model.situation import Situation
from dunnage.model.supply import Stock
from dunnage.model.surge import free_surge
from dunnage.model.taints import Toleration, untolerated
from dunnage.planning.disks import too_large
from dunnage.planning.handover import could_meet, deferral
from dunnage.planning.provisioning.limits.admission import CapAdmission
from dunnage.planning.provisioning.limits.headroom import ADDRESSES, RESERVED
from dunnage.planning.provisioning.offerings.bitsets import Bits, lowest, members
from dunnage.planning.provisioning.offerings.compatibility import Compatibility
from dunnage.planning.provisioning.offerings.index import OfferingIndex
from dunnage.planning.provisioning.offerings.open_labels import unsatisfiable_label
from dunnage.planning.provisioning.pod_groups import PodGroup
from dunnage.planning.provisioning.topology.constraints import Kind
from dunnage.planning.provisioning.vectors import PODS_AXIS, STORAGE_AXIS
from dunnage.planning.spread_groups import SPREAD_GROUP

Verdict = tuple[Obstacle, str] | tuple[Obstacle, str, Holdup | None]
POOLS_NAMED = 4

_RULES = {
    Kind.SPREAD: "topology spread",
    Kind.AFFINITY: "pod affinity",
    Kind.ANTI_AFFINITY: "pod anti-affinity",
}


def left_to_others(situation: Situation, shape: PodShape) -> Verdict | None:
    """Returns why a pod gets no node whatever the pools offer, or None.

    Either its spec is unsupported, or a Karpenter in the same cluster could serve it.
    """
    if shape.unsupported:
        return Obstacle.UNSUPPORTED, shape.unsupported
    deferred = deferral(situation, shape)
    return (Obstacle.NO_MATCHING_POOL, deferred.message) if deferred else None


def _with_resources(met: list[str]) -> str:
    return f" with {' and '.join(met)}" if met else ""


class Obstacles:
    """Finds the first obstacle that keeps a group of pods from a new node, once a plan is made."""

    def __init__(self, compatibility: Compatibility, admission: CapAdmission) -> None:
        self._compatibility, self._admission = compatibility, admission
        self._index: OfferingIndex = compatibility.index
        self._situation = compatibility.index.situation
        self._affordable = admission.refresh()

    def unservable(self, group: PodGroup) -> Verdict | None:
        """Returns why no pool could serve the pods even with stock and no caps, or None."""
        index, shape = self._index, group.shape
        admitting = index.admitting(shape) & self._compatibility.clear_of_daemons(group.constraints)
        if not admitting & ~index.static:
            unknown = self._undiscovered(shape)
            return unknown or (Obstacle.NO_MATCHING_POOL, self._mismatches(shape, group))
        fitting = self._compatibility.offerings_for(group) & ~index.static
        if not fitting:
            if pool := self._closed_by_taint(group):
                why = f"pool {pool.name} {self._mismatch(pool, shape)}, which it does not tolerate"
                return Obstacle.NO_MATCHING_POOL, f"{why}, and no other pool's nodes could hold it"
            return Obstacle.TOO_LARGE, self._too_large(group, admitting & ~index.static)
        if not index.meeting_min_values(fitting):
            name = index.offerings[lowest(fitting)].target.pool.name
            return Obstacle.NO_MATCHING_POOL, f"too few types suit it for pool {name}'s minValues"
        return None

    def explain(self, group: PodGroup, within: Bits = -1) -> Verdict:
        """Returns the obstacle and its message.

        `within` are the offerings of the domains that the pods' topology rules sent them to.
        """
        if verdict := self.unservable(group):
            return verdict
        index = self._index
        fitting = self._compatibility.offerings_for(group) & ~index.static
        fitting = index.meeting_min_values(fitting & within) or index.meeting_min_values(fitting)
        stocked = index.meeting_min_values(fitting & index.in_stock)
        if not stocked:
            return self._out_of_stock(lowest(fitting & ~index.in_stock))
        if stocked & self._affordable and (
            group.constraints.hostname_affinities or not self._admission.refusals
        ):
            return self.by_rules(group)
        return self._capped(stocked)

    def without_domain(self, group: PodGroup) -> Verdict:
        """Returns the obstacle for pods whose rules allow no domain that can be bought in."""
        index = self._index
        offerings = self._compatibility.offerings_for(group) & ~index.static
        if not index.meeting_min_values(offerings & self._compatibility.buyable):
            return self.explain(group)
        for offering in members(offerings & ~self._compatibility.buyable):
            if group.constraints.allow(index.offerings[offering].labels):
                return self.explain(
                    group,
                    offerings
                    & ~self._compatibility.buyable
                    & index.targets[index.offerings[offering].target],
                )
        return self.by_rules(group)

    def by_rules(self, group: PodGroup) -> Verdict:
        """Returns the verdict that names the pods' required topology rules as the obstacle."""
        constraints = group.constraints
        rules = [
            rule.topology_group
            for rule in constraints.hostname_affinities + constraints.domain_rules
            if not rule.soft
        ]
        named = " and ".join(
            dict.fromkeys(
                f"need for the zone of the other pods that mount {topology_group.claim}"
                if topology_group.claim
                else f"{_RULES[topology_group.kind]} on {topology_group.key}"
                for topology_group in rules
            )
        )
        cause = f"its {named}" if named else "the anti-affinity of other pods"
        return Obstacle.NO_MATCHING_POOL, f"no node that a pool could launch would satisfy {cause}"

    def _undiscovered(self, shape: PodShape) -> Verdict | None:
        """Returns the verdict for a pod whose pool has no offerings, its class being blocked."""
        supply = self._situation.supply
        for name, pool in sorted(self._situation.config.pools.items()):
            own = pool.requirements & Requirements.from_labels({**pool.labels, labels.POOL: name})
            if (
                not self._index.by_value(labels.POOL).get(name)
                and pool.node_class in supply.blocked
                and untolerated(pool.taints, shape.tolerations) is None
                and any(could_meet(own, term) for term in shape.node_terms)
            ):
                return self._blocked(pool)
        return None

    def _closed_by_taint(self, group: PodGroup) -> Pool | None:
        """Returns a pool that could hold the pods if they tolerated its taints."""
        index, shape = self._index, group.shape
        tolerant = replace(shape, tolerations=(Toleration(operator="Exists"),))
        closed = index.admitting(tolerant) & ~index.admitting(shape) & ~index.static
        closed &= index.holding(group.need, sum(group.images.values()))
        return index.offerings[lowest(closed)].target.pool if closed else None

    def _mismatches(self, shape: PodShape, group: PodGroup) -> str:
        nearest = self._closed_by_taint(group)
        pools = list(self._situation.config.pools.values())
        pools.sort(key=lambda pool: (pool != nearest, pool.name))
        causes = [f"pool {pool.name} {self._mismatch(pool, shape)}" for pool in pools[:POOLS_NAMED]]
        if len(pools) > POOLS_NAMED:
            causes.append(f"nor do {len(pools) - POOLS_NAMED} more pools match")
        return "; ".join(causes) or "no pool is configured"

    def _mismatch(self, pool: Pool, shape: PodShape) -> str:
        """Returns why one pool cannot serve the pod, as words that follow the pool's name."""
        index = self._index
        if taint := untolerated(pool.taints, shape.tolerations):
            return f"has the taint {taint}"
        offerings = index.by_value(labels.POOL).get(pool.name, 0)
        if unsatisfiable := unsatisfiable_label(pool):
            key, allowed = unsatisfiable
            return f"requires {key} {allowed}, which no valid label value is"
        if not offerings:
            sold = pool.requirements.get(labels.CAPACITY_TYPE)
            return (
                "allows no instance type that has an image and is sold in its subnets' zones"
                f" with a capacity type {sold}"
            )
        for terms, whose in ((shape.node_terms, ""), (shape.volume_terms, ", as its volumes need")):
            if not terms:
                return f"has no node that its affinity would accept{whose}"
            best = next((term for term in terms if offerings & index.matching(term)), terms[0])
            for key, allowed in best.terms:
                offerings &= index.matching(Requirements(((key, allowed),)))
                if not offerings and key == labels.KARPENTER_NODE_CLASS:
                    return f"has no node with {key}, since Dunnage's label is {labels.NODE_CLASS}"
                if not offerings:
                    return f"has no node with {key} {allowed}{whose}"
        if pool.replicas is not None:
            return f"is static, and its {pool.replicas} replicas have no room for it"
        return "runs a daemon that takes its host port, or that an anti-affinity or a spread counts"

    def _too_large(self, group: PodGroup, offerings: Bits) -> str:
        """Returns a message that names the request which rules out the last of these offerings."""
        index, need = self._index, group.need
        if not offerings & index.bootable:
            return "no type that it may run on has room for the daemons"
        offerings &= index.bootable
        met: list[str] = []
        for axis, name in enumerate(index.axes.names):
            if not need[axis] or axis == STORAGE_AXIS:
                continue
            amount = format_amount(name, int(need[axis]))
            asked = "a pod slot" if axis == PODS_AXIS else f"{amount} {name}"
            if not offerings & index.by_room[axis].at_least(need[axis]):
                if not any(
                    index.offerings[offering].node_type.room[axis]
                    for offering in members(offerings)
                ):
                    return f"needs {asked}, which no allowed type{_with_resources(met)} offers"
                most = format_amount(
                    name, int(max(index.room[offering][axis] for offering in members(offerings)))
                )
                lack = f"has more than {most} left after daemons"
                return f"needs {asked}, but no allowed type{_with_resources(met)} {lack}"
            if offerings & ~index.by_room[axis].at_least(need[axis]):
                met.append(asked)
            offerings &= index.by_room[axis].at_least(need[axis])
        roomiest = max(members(offerings), key=lambda offering: index.room[offering][STORAGE_AXIS])
        node_type, (daemons, images) = index.offerings[roomiest].node_type, index.overhead[roomiest]
        requested, images = int(need[STORAGE_AXIS]) + daemons, images + sum(group.images.values())
        return too_large(node_type.node_class, node_type.instance_type, requested, images)

    def _blocked(self, pool: Pool) -> Verdict:
        supply, name = self._situation.supply, pool.node_class
        message = f"class {name} cannot launch: {supply.blocked[name]}"
        return Obstacle.NO_CAPACITY, message, holdup_of(supply, name)

    def _out_of_stock(self, offering: int) -> Verdict:
        _, _, target, node_type = self._index.offerings[offering]
        situation, pool = self._situation, target.pool
        stock = node_type.instance_type.name, target.zone, target.capacity_type
        if situation.pauses.stops_launches(pool.name):
            return Obstacle.NO_CAPACITY, f"launches are paused for pool {pool.name}", Holdup.PAUSED
        shortage = situation.supply.shortage(Stock(*stock, target.subnets[0].id, pool.name))
        if pool.node_class in situation.supply.blocked or shortage is None:
            return self._blocked(pool)
        message = (
            f"EC2 has refused every type that suits it, such as {stock[2]} {stock[0]} in {stock[1]}"
            f" ({shortage.code}), which is tried again at {shortage.until:%H:%M} UTC"
        )
        return Obstacle.NO_CAPACITY, message, holdup_of(situation.supply, pool.node_class, shortage)

    def _capped(self, offerings: Bits) -> Verdict:
        """Returns the verdict that names the caps, subnets or reservations that are used up."""
        headroom, index = self._admission.headroom, self._index
        firsts = [lowest(offerings & sold) for sold in index.targets.values() if offerings & sold]
        caps = [cap for offering in sorted(firsts) for cap in headroom.blockers(offering)]
        caps = list(dict.fromkeys(caps or self._admission.refusals))
        if counted := [cap for cap in caps if scope_of(cap)]:
            return Obstacle.CAP_REACHED, "; ".join(map(self._describe, counted[:POOLS_NAMED]))
        return Obstacle.NO_CAPACITY, "; ".join(map(self._describe, caps[:POOLS_NAMED]))

    def _describe(self, cap: Cap) -> str:
        situation, headroom = self._situation, self._admission.headroom
        if cap.measure == ADDRESSES:
            return f"subnet {cap.subnet} has only {headroom.room(cap)} addresses to spare"
        if cap.measure.startswith(SPREAD_GROUP):
            return f"{cap.measure} is full in {cap.zone}"
        if cap.measure.startswith(RESERVED):
            return f"capacity reservation {cap.measure.removeprefix(RESERVED)} is used up"
        used = situation.used.get(cap, 0) + headroom.spent[cap]
        stuck = [
            claim.node or claim.id
            for claim in situation.claims
            if cap in claim.charges and claim.leaving and claim.leaving.is_stuck(situation.now)
        ]
        held = f", of which {stuck[0]} is stuck draining" if stuck else ""
        if headroom.room(cap):
            held += ", which leaves too little for a node that holds it"
        if kept := free_surge(situation.config, situation.claims, cap):
            held += f"; limits.surge keeps {kept} more for replacements"
        return cap.describe(used, situation.limit(cap) or 0) + held
