"""Says why a pod gets no node, in terms that its owner can act on."""

from dunnage.model import labels
from dunnage.model.caps import MEASURES, Cap
from dunnage.model.plan import Obstacle
from dunnage.model.pods import PodShape
from dunnage.model.pools import Pool
from dunnage.model.requirements import Requirements
from dunnage.model.resources import format_amount
from dunnage.model.situation import Situation
from dunnage.model.supply import Stock
from dunnage.model.taints import untolerated
from dunnage.planning.disks import too_large
from dunnage.planning.provisioning.limits.admission import CapAdmission
from dunnage.planning.provisioning.limits.headroom import ADDRESSES, RESERVED
from dunnage.planning.provisioning.offerings.bitsets import Bits, lowest, members
from dunnage.planning.provisioning.offerings.compatibility import Compatibility
from dunnage.planning.provisioning.offerings.index import OfferingIndex
from dunnage.planning.provisioning.offerings.open_labels import unsatisfiable_label
from dunnage.planning.provisioning.pod_groups import PodGroup
from dunnage.planning.provisioning.topology.constraints import Kind
from dunnage.planning.provisioning.vectors import PODS_AXIS, STORAGE_AXIS

Verdict = tuple[Obstacle, str]
POOLS_NAMED = 4

_RULES = {
    Kind.SPREAD: "topology spread",
    Kind.AFFINITY: "pod affinity",
    Kind.ANTI_AFFINITY: "pod anti-affinity",
}


def left_to_others(situation: Situation, shape: PodShape) -> Verdict | None:
    """For a pod that is to buy nothing, whatever the pools offer."""
    if shape.unsupported:
        return Obstacle.UNSUPPORTED, shape.unsupported
    for rival in situation.cluster.rivals:
        if untolerated(rival.taints, shape.tolerations) is None and any(
            _could_meet(rival.requirements, term) for term in shape.node_terms
        ):
            return Obstacle.NO_MATCHING_POOL, f"it is left to Karpenter's pool {rival.name}"
    return None


def backing_off(situation: Situation, workload: str, *, is_trial_planned: bool) -> str:
    """Returns why a workload gets no more nodes, what to change, and when its next trial is."""
    backoff, trial_at = situation.supply.backoffs[workload], situation.supply.trials.get(workload)
    if is_trial_planned or trial_at is None:
        trial = "one trial node is under way"
    elif trial_at <= situation.now:
        trial = "a trial node is due"
    else:
        trial = f"the next trial node is at {trial_at:%H:%M} UTC"
    return f"launches are backing off after repeated failures: {backoff.diagnosis}; {trial}"


def _could_meet(pool: Requirements, term: Requirements) -> bool:
    """Karpenter knows the labels of Kubernetes and AWS. Any other, a pool must name."""
    named = {key for key, _ in pool.terms}
    well_known = ("kubernetes.io", "k8s.aws", "karpenter.sh", "csi.aws.com")
    return not (pool & term).is_impossible and all(
        key in named or allowed.absent or key.partition("/")[0].endswith(well_known)
        for key, allowed in term.terms
    )


def _beside(met: list[str]) -> str:
    return f" with {' and '.join(met)}" if met else ""


class Obstacles:
    def __init__(self, shop: Compatibility, checkout: CapAdmission) -> None:
        self._shop, self._checkout = shop, checkout
        self._menu: OfferingIndex = shop.menu
        self._situation = shop.menu.situation
        self._affordable = checkout.refresh()

    def unservable(self, group: PodGroup) -> Verdict | None:
        """Returns why no pool could serve the pods even with stock and no caps, or None."""
        menu, shape = self._menu, group.shape
        admitting = menu.admitting(shape) & self._shop.clear_of_daemons(group.ties)
        if not admitting & ~menu.static:
            unknown = self._undiscovered(shape)
            return unknown or (Obstacle.NO_MATCHING_POOL, self._mismatches(shape))
        fitting = self._shop.offers_for(group) & ~menu.static
        if not fitting:
            return Obstacle.TOO_LARGE, self._too_large(group, admitting & ~menu.static)
        if not menu.varied(fitting):
            pool = menu.offers[lowest(fitting)].market.pool.name
            return Obstacle.NO_MATCHING_POOL, f"too few types suit it for pool {pool}'s minValues"
        return None

    def explain(self, group: PodGroup, within: Bits = -1) -> Verdict:
        """`within` are the offers of the domains that the pod's rules sent it to."""
        if verdict := self.unservable(group):
            return verdict
        menu = self._menu
        fitting = self._shop.offers_for(group) & ~menu.static
        fitting = menu.varied(fitting & within) or menu.varied(fitting)
        stocked = menu.varied(fitting & menu.in_stock)
        if not stocked:
            return Obstacle.NO_CAPACITY, self._out_of_stock(lowest(fitting & ~menu.in_stock))
        if stocked & self._affordable and (group.ties.needs or not self._checkout.refusals):
            return self.by_rules(group)
        return self._capped(stocked)

    def stuck(self, group: PodGroup) -> Verdict:
        """For a pod whose rules allow none of the domains in which nodes can be bought."""
        menu = self._menu
        offers = self._shop.offers_for(group) & ~menu.static
        if not menu.varied(offers & self._shop.buyable):
            return self.explain(group)
        for number in members(offers & ~self._shop.buyable):
            if group.ties.allow(menu.offers[number].labels):
                return self.explain(
                    group, offers & ~self._shop.buyable & menu.markets[menu.offers[number].market]
                )
        return self.by_rules(group)

    def by_rules(self, group: PodGroup) -> Verdict:
        ties = group.ties
        rules = [rule.tally for rule in ties.needs + ties.rules if not rule.soft]
        named = " and ".join(dict.fromkeys(f"{_RULES[t.kind]} on {t.key}" for t in rules))
        cause = f"its {named}" if named else "the anti-affinity of other pods"
        return Obstacle.NO_MATCHING_POOL, f"no node that a pool could launch would satisfy {cause}"

    def _undiscovered(self, shape: PodShape) -> Verdict | None:
        supply = self._situation.supply
        for name, pool in sorted(self._situation.config.pools.items()):
            own = pool.requirements & Requirements.from_labels({**pool.labels, labels.POOL: name})
            if (
                not self._menu.by_value(labels.POOL).get(name)
                and pool.node_class in supply.blocked
                and untolerated(pool.taints, shape.tolerations) is None
                and any(_could_meet(own, term) for term in shape.node_terms)
            ):
                return Obstacle.NO_CAPACITY, self._blocked(pool)
        return None

    def _mismatches(self, shape: PodShape) -> str:
        pools = [pool for _, pool in sorted(self._situation.config.pools.items())]
        causes = [f"pool {pool.name} {self._mismatch(pool, shape)}" for pool in pools[:POOLS_NAMED]]
        if len(pools) > POOLS_NAMED:
            causes.append(f"nor do {len(pools) - POOLS_NAMED} more pools match")
        return "; ".join(causes) or "no pool is configured"

    def _mismatch(self, pool: Pool, shape: PodShape) -> str:
        menu = self._menu
        if taint := untolerated(pool.taints, shape.tolerations):
            return f"has the taint {taint}"
        bits = menu.by_value(labels.POOL).get(pool.name, 0)
        if unsatisfiable := unsatisfiable_label(pool):
            key, allowed = unsatisfiable
            return f"requires {key} {allowed}, which no valid label value is"
        if not bits:
            sold = pool.requirements.get(labels.CAPACITY_TYPE)
            return (
                "allows no instance type that has an image and is sold in its subnets' zones"
                f" with a capacity type {sold}"
            )
        for terms, whose in ((shape.node_terms, ""), (shape.volume_terms, ", as its volumes need")):
            if not terms:
                return f"has no node that its affinity would accept{whose}"
            best = next((term for term in terms if bits & menu.matching(term)), terms[0])
            for key, allowed in best.terms:
                bits &= menu.matching(Requirements(((key, allowed),)))
                if not bits and key == labels.KARPENTER_NODE_CLASS:
                    return f"has no node with {key}, since Dunnage's label is {labels.NODE_CLASS}"
                if not bits:
                    return f"has no node with {key} {allowed}{whose}"
        if pool.replicas is not None:
            return f"is static, and its {pool.replicas} replicas have no room for it"
        return "runs a daemon that takes its host port, or that its anti-affinity shuns"

    def _too_large(self, group: PodGroup, offers: Bits) -> str:
        menu, need = self._menu, group.need
        if not offers & menu.bootable:
            return "no type that it may run on has room for the daemons"
        offers &= menu.bootable
        met: list[str] = []
        for axis, name in enumerate(menu.axes.names):
            if not need[axis] or axis == STORAGE_AXIS:
                continue
            amount = format_amount(name, int(need[axis]))
            asked = "a pod slot" if axis == PODS_AXIS else f"{amount} {name}"
            if not offers & menu.ladders[axis].at_least(need[axis]):
                if not any(menu.offers[n].model.room[axis] for n in members(offers)):
                    return f"needs {asked}, which no allowed type{_beside(met)} offers"
                most = format_amount(name, int(max(menu.room[n][axis] for n in members(offers))))
                left = f"has more than {most} left after daemons"
                return f"needs {asked}, but no allowed type{_beside(met)} {left}"
            if offers & ~menu.ladders[axis].at_least(need[axis]):
                met.append(asked)
            offers &= menu.ladders[axis].at_least(need[axis])
        roomiest = max(members(offers), key=lambda number: menu.room[number][STORAGE_AXIS])
        model, (daemons, images) = menu.offers[roomiest].model, menu.overhead[roomiest]
        requested, images = int(need[STORAGE_AXIS]) + daemons, images + sum(group.images.values())
        return too_large(model.node_class, model.instance_type, requested, images)

    def _blocked(self, pool: Pool) -> str:
        why = self._situation.supply.blocked[pool.node_class]
        return f"class {pool.node_class} cannot launch: {why}"

    def _out_of_stock(self, offer: int) -> str:
        _, _, market, model = self._menu.offers[offer]
        situation, pool = self._situation, market.pool
        stock = model.instance_type.name, market.zone, market.capacity_type
        if situation.pauses.stops_launches(pool.name):
            return f"launches are paused for pool {pool.name}"
        shortage = situation.supply.shortage(Stock(*stock, market.subnets[0].id, pool.name))
        if pool.node_class in situation.supply.blocked or shortage is None:
            return self._blocked(pool)
        return (
            f"EC2 has refused every type that suits it, such as {stock[2]} {stock[0]} in {stock[1]}"
            f" ({shortage.code}), which is tried again at {shortage.until:%H:%M} UTC"
        )

    def _capped(self, offers: Bits) -> Verdict:
        allowance, menu = self._checkout.allowance, self._menu
        firsts = [lowest(offers & sold) for sold in menu.markets.values() if offers & sold]
        caps = [cap for offer in sorted(firsts) for cap in allowance.blockers(offer)]
        caps = list(dict.fromkeys(caps or self._checkout.refusals))
        if counted := [cap for cap in caps if cap.measure in MEASURES]:
            return Obstacle.CAP_REACHED, "; ".join(map(self._describe, counted[:POOLS_NAMED]))
        return Obstacle.NO_CAPACITY, "; ".join(map(self._describe, caps[:POOLS_NAMED]))

    def _describe(self, cap: Cap) -> str:
        situation, allowance = self._situation, self._checkout.allowance
        if cap.measure == ADDRESSES:
            return f"subnet {cap.subnet} has only {allowance.room(cap)} addresses to spare"
        if cap.measure.startswith(RESERVED):
            return f"capacity reservation {cap.measure.removeprefix(RESERVED)} is used up"
        used = situation.used.get(cap, 0) + allowance.spent[cap]
        stuck = [
            claim.node or claim.id
            for claim in situation.claims
            if cap in claim.charges and claim.leaving and claim.leaving.is_stuck(situation.now)
        ]
        held = f", of which {stuck[0]} is stuck draining" if stuck else ""
        if allowance.room(cap):
            held += ", which leaves too little for a node that holds it"
        return cap.describe(used, situation.limit(cap) or 0) + held
