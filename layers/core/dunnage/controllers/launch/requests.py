"""Groups planned launches into batches, with the claims that Fleet will fill."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from dunnage.controllers.state import PassState
from dunnage.ledger.ledger import batch_size
from dunnage.model.backoff import static_workload, workload_of
from dunnage.model.bill import billed_launch
from dunnage.model.caps import largest
from dunnage.model.claims import Claim, State
from dunnage.model.owners import pods_by_owner
from dunnage.model.plan import Launch, Option
from dunnage.model.pods import EPOCH
from dunnage.model.resources import EFA, Resources
from dunnage.model.situation import Situation
from dunnage.planning.feedback.blame import traits_with_a_choice
from dunnage.planning.provisioning.offerings.placement import over_partitions


@dataclass(frozen=True, slots=True)
class Batch:
    """Launches that one Fleet request can make, and one transaction reserve."""

    id: str
    launches: tuple[Launch, ...]
    claims: tuple[Claim, ...]

    @property
    def priority(self) -> float:
        """The priority of its most important pod."""
        return max(map(_priority, self.launches))


def batches(state: PassState, situation: Situation, launches: Iterable[Launch]) -> Iterator[Batch]:
    """Groups like launches into batches, and names their claims for drains to wait for.

    The batch with the pod of highest priority comes first.
    """
    kinds: dict[Hashable, list[Launch]] = {}
    denied = {suspect.node_class for suspect in situation.supply.suspects if suspect.is_denied}
    for launch in sorted(over_partitions(situation, launches), key=_priority, reverse=True):
        pool = situation.config.pools[launch.pool]
        if pool.node_class in denied and not pool.min_values:
            # One denied alternative can fail the whole request, without being named.
            launch = replace(launch, options=launch.options[:1])
        kinds.setdefault(_kind(launch), []).append(launch)
    choices = cache(lambda name: traits_with_a_choice(situation, situation.config.pools[name]))
    taken = {claim.address for claim in state.ledger.claims.values()}
    taken |= state.ledger.set_aside_addresses

    def addresses_of(launch: Launch) -> tuple[str, ...] | None:
        return situation.supply.classes[situation.config.pools[launch.pool].node_class].addresses

    chunks: list[list[Launch]] = []
    for alike in kinds.values():
        size = batch_size(alike[0].charges, own_counters=int(addresses_of(alike[0]) is not None))
        chunks += (alike[start : start + size] for start in range(0, len(alike), size))
    for chunk in sorted(chunks, key=lambda chunk: _priority(chunk[0]), reverse=True):
        launch_id, could_vary = state.runtime.new_id(), choices(chunk[0].pool)
        claims = [
            _claim(state, situation, launch_id, number, launch, could_vary)
            for number, launch in enumerate(chunk)
        ]
        if (addresses := addresses_of(chunk[0])) is not None and not chunk[0].takes_slot_of:
            # Classes may share addresses, so there can be fewer left than the plan counted.
            free = [address for address in addresses if address not in taken]
            claims = list(map(with_address, claims, free))
            taken.update(claim.address for claim in claims)
        if claims:
            yield Batch(launch_id, tuple(chunk[: len(claims)]), tuple(claims))


def with_address(claim: Claim, address: str) -> Claim:
    """Returns the claim with this Elastic IP, and charged for it."""
    return replace(claim, address=address).charged(claim.charges)


def _priority(launch: Launch) -> float:
    return max((pod.shape.priority for pod in launch.pods), default=float("-inf"))


def _kind(launch: Launch) -> Hashable:
    return (
        (launch.pool, launch.subnet, launch.capacity_type, launch.reservation),
        (launch.takes_slot_of, needs_efa(launch), tuple(sorted(launch.labels.items()))),
        tuple((option.instance_type.name, option.disk, option.image) for option in launch.options),
    )


def needs_efa(launch: Launch) -> bool:
    """Whether a pod of the launch asks for an Elastic Fabric Adapter."""
    return any(EFA in pod.shape.requests for pod in launch.pods)


def is_ranked_by_overlays(situation: Situation, launch: Launch) -> bool:
    """Whether overlays change how the launch's options compare in price, which EC2 cannot see."""
    config, catalog = situation.config, situation.catalog
    if not config.overlays:
        return False
    nodes = (billed_launch(config, catalog, launch, option) for option in launch.options)
    return len({round(node.price / node.list_price, 6) for node in nodes if node.list_price}) > 1


def with_fallback(launch: Launch) -> tuple[Option, ...]:
    """Returns a launch's options and, last, the type that it may fall back on."""
    types = {option.instance_type.name for option in launch.options}
    if launch.fallback is None or launch.fallback.instance_type.name in types:
        return launch.options
    return (*launch.options, launch.fallback)


def _claim(
    state: PassState,
    situation: Situation,
    launch_id: str,
    number: int,
    launch: Launch,
    could_vary: tuple[str, ...],
) -> Claim:
    pool, planned = situation.config.pools[launch.pool], launch.planned
    requested = {name for pod in launch.pods for name in pod.shape.requests}
    demand = Counter(map(workload_of, launch.pods)) or {static_workload(pool.name): 1}
    waiting_since = [
        pod.unschedulable_since or pod.created_at for pod in launch.pods if pod.pending
    ]
    return Claim(
        id=f"{pool.name}-{launch_id}-{number}",
        pool=pool.name,
        node_class=pool.node_class,
        state=State.RESERVED,
        created_at=state.now,
        zone=launch.zone,
        subnet=launch.subnet,
        capacity_type=launch.capacity_type,
        instance_type=planned.instance_type.name,
        hourly_cost=planned.hourly_cost,
        disk_gib=planned.disk.filesystem_gib,
        image=planned.image,
        allocatable=planned.allocatable,
        charges=largest(option.charges for option in with_fallback(launch)),
        launch=launch_id,
        why=launch.why,
        labels=launch.labels,
        bought_for=dict(Counter(pod.shape.digest for pod in launch.pods)),
        awaits=tuple(sorted(name for name in requested if "/" in name)),
        pool_digest=pool.digest,
        class_digest=situation.config.classes[pool.node_class].digest,
        network_digest=situation.config.classes[pool.node_class].network_digest,
        security_groups=situation.supply.classes[pool.node_class].security_groups,
        reservation=launch.reservation,
        could_vary=could_vary,
        demand=dict(demand),
        requests=Resources.total(pod.shape.requests for pod in launch.pods),
        for_pending=any(pod.pending for pod in launch.pods),
        is_trial=not situation.supply.backoffs.keys().isdisjoint(demand),
        workloads=pods_by_owner(launch.pods),
        pending_since=min((time for time in waiting_since if time != EPOCH), default=None),
    )
