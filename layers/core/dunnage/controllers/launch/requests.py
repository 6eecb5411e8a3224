"""Turns planned launches into Fleet requests and the claims that they will fill."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from dunnage.aws.fleet import FleetOrder, fleet_request
from dunnage.aws.templates import TemplateSpec
from dunnage.bootstrap.boot import Boot
from dunnage.bootstrap.user_data import user_data
from dunnage.controllers.state import PassState
from dunnage.ledger.ledger import batch_size
from dunnage.ledger.orders import Order, Variant
from dunnage.model import labels
from dunnage.model.backoff import static_workload, workload_of
from dunnage.model.caps import largest
from dunnage.model.claims import Claim, State
from dunnage.model.plan import Launch, Option
from dunnage.model.resources import EFA, Resources
from dunnage.model.situation import Situation
from dunnage.planning.feedback.blame import traits_with_a_choice


@dataclass(frozen=True, slots=True)
class Batch:
    """Launches that one Fleet request can make, and one transaction reserve."""

    id: str
    launches: tuple[Launch, ...]
    claims: tuple[Claim, ...]


def batches(state: PassState, situation: Situation, launches: Iterable[Launch]) -> Iterator[Batch]:
    """Groups like launches into batches, and names their claims for drains to wait for."""
    kinds: dict[Hashable, list[Launch]] = {}
    denied = {suspect.node_class for suspect in situation.supply.suspects if suspect.is_denied}
    for launch in launches:
        pool = situation.config.pools[launch.pool]
        if pool.node_class in denied and not pool.min_values:
            # One denied alternative can fail the whole request, without being named.
            launch = replace(launch, options=launch.options[:1])
        kinds.setdefault(_kind(launch), []).append(launch)
    choices = cache(lambda name: traits_with_a_choice(situation, situation.config.pools[name]))
    taken = {claim.address for claim in state.ledger.claims.values()}
    taken |= state.ledger.set_aside_addresses
    for alike in kinds.values():
        node_class = situation.config.pools[alike[0].pool].node_class
        addresses = situation.supply.classes[node_class].addresses
        could_vary = choices(alike[0].pool)
        size = batch_size(alike[0].charges, own_counters=int(addresses is not None))
        for start in range(0, len(alike), size):
            launch_id = state.runtime.new_id()
            chunk = alike[start : start + size]
            claims = [
                _claim(state, situation, launch_id, number, launch, could_vary)
                for number, launch in enumerate(chunk)
            ]
            if addresses is not None and not chunk[0].takes_slot_of:
                # Classes may share addresses, so there can be fewer left than the plan counted.
                free = [address for address in addresses if address not in taken]
                claims = list(map(with_address, claims, free))
                taken.update(claim.address for claim in claims)
            if claims:
                yield Batch(launch_id, tuple(chunk[: len(claims)]), tuple(claims))


def with_address(claim: Claim, address: str) -> Claim:
    """Returns the claim with this Elastic IP, and charged for it."""
    return replace(claim, address=address).charged(claim.charges)


def order_for(state: PassState, situation: Situation, batch: Batch) -> Order:
    """Returns a batch's order, after making any launch template it lacks. Raises AwsError."""
    launch = batch.launches[0]
    node_class = situation.config.classes[batch.claims[0].node_class]
    token = f"dunnage-{batch.id}"
    options = _with_fallback(launch)
    templates = {option: _template(state, situation, launch, option) for option in options}

    def request(choices: Sequence[Option]) -> Mapping[str, Any]:
        return fleet_request(
            FleetOrder(
                cluster_name=state.runtime.cluster_name,
                launch_id=batch.id,
                token=token,
                pool=launch.pool,
                node_class=node_class,
                subnet=launch.subnet,
                capacity_type=launch.capacity_type,
                count=len(batch.claims),
                choices=tuple((templates[option], option.instance_type.name) for option in choices),
            )
        )

    fallback = options[len(launch.options) :]
    return Order(
        id=batch.id,
        token=token,
        request=request(launch.options),
        other_request=request(fallback) if fallback else None,
        variants={option.instance_type.name: _variant(option) for option in options},
        templates=tuple(sorted(set(templates.values()))),
    )


def _kind(launch: Launch) -> Hashable:
    return (
        (launch.pool, launch.subnet, launch.capacity_type, launch.reservation),
        (launch.takes_slot_of, _needs_efa(launch), tuple(sorted(launch.labels.items()))),
        tuple((option.instance_type.name, option.disk, option.image) for option in launch.options),
    )


def _needs_efa(launch: Launch) -> bool:
    return any(EFA in pod.shape.requests for pod in launch.pods)


def _with_fallback(launch: Launch) -> tuple[Option, ...]:
    types = {option.instance_type.name for option in launch.options}
    if launch.fallback is None or launch.fallback.instance_type.name in types:
        return launch.options
    return (*launch.options, launch.fallback)


def _variant(option: Option) -> Variant:
    disk_gib = option.disk.filesystem_gib
    return Variant(option.hourly_cost, disk_gib, option.image, option.allocatable, option.charges)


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
        charges=largest(option.charges for option in _with_fallback(launch)),
        launch=launch_id,
        why=launch.why,
        labels=launch.labels,
        bought_for=dict(Counter(pod.shape.digest for pod in launch.pods)),
        awaits=tuple(sorted(name for name in requested if "/" in name)),
        pool_digest=pool.digest,
        class_digest=situation.config.classes[pool.node_class].digest,
        security_groups=situation.supply.classes[pool.node_class].security_groups,
        reservation=launch.reservation,
        could_vary=could_vary,
        demand=dict(demand),
        requests=Resources.total(pod.shape.requests for pod in launch.pods),
        for_pending=any(pod.pending for pod in launch.pods),
        is_trial=not situation.supply.backoffs.keys().isdisjoint(demand),
    )


def _template(state: PassState, situation: Situation, launch: Launch, option: Option) -> str:
    state.runtime.check_time()
    cluster, pool = state.runtime.cluster, situation.config.pools[launch.pool]
    node_class = situation.config.classes[pool.node_class]
    # Labels that depend on Fleet's choice come with registration, so types can share a template.
    ours = {labels.POOL: pool.name, labels.NODE_CLASS: node_class.name}
    boot = Boot(
        cluster=cluster,
        node_class=node_class,
        labels={**pool.labels, **launch.labels, **ours},
        taints=pool.taints + pool.startup_taints,
        kubelet=option.kubelet,
        disk=option.disk,
    )
    spec = TemplateSpec(
        node_class=node_class,
        security_groups=situation.supply.classes[node_class.name].security_groups,
        image=option.image,
        disk=option.disk,
        user_data=user_data(boot),
        reservation=launch.reservation,
        efa=option.instance_type.extended[EFA] if _needs_efa(launch) else 0,
        ipv6=":" in cluster.service_cidr,
    )
    return state.runtime.templates.ensure(spec)
