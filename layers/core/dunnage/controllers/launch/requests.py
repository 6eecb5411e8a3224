"""Turns planned launches into Fleet requests and the claims that they will fill."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dunnage.aws.fleet import FleetOrder, fleet_request
from dunnage.aws.templates import TemplateSpec
from dunnage.bootstrap.boot import Boot
from dunnage.bootstrap.user_data import user_data
from dunnage.controllers.state import PassState
from dunnage.ledger.ledger import batch_size
from dunnage.ledger.orders import Order, Variant
from dunnage.model import labels
from dunnage.model.caps import largest
from dunnage.model.claims import Claim, State
from dunnage.model.plan import Launch, Option
from dunnage.model.resources import EFA
from dunnage.model.situation import Situation


@dataclass(frozen=True, slots=True)
class Batch:
    """Launches that one Fleet request can make, and one transaction reserve."""

    id: str
    launches: tuple[Launch, ...]
    claims: tuple[Claim, ...]


def batches(state: PassState, situation: Situation, launches: Iterable[Launch]) -> Iterator[Batch]:
    """Claims are named here, so that a drain can wait for them before they exist."""
    kinds: dict[Hashable, list[Launch]] = {}
    for launch in launches:
        kinds.setdefault(_kind(launch), []).append(launch)
    taken = {claim.address for claim in state.ledger.claims.values()}
    for alike in kinds.values():
        node_class = situation.config.pools[alike[0].pool].node_class
        addresses = situation.supply.classes[node_class].addresses
        size = batch_size(alike[0].charges, own_counters=int(addresses is not None))
        for start in range(0, len(alike), size):
            launch_id = state.runtime.new_id()
            some = alike[start : start + size]
            claims = [_claim(state, situation, launch_id, n, one) for n, one in enumerate(some)]
            if addresses is not None and not some[0].takes_slot_of:
                # Classes may share addresses, so there can be fewer left than the plan counted.
                free = [address for address in addresses if address not in taken]
                claims = list(map(with_address, claims, free))
                taken.update(claim.address for claim in claims)
            if claims:
                yield Batch(launch_id, tuple(some[: len(claims)]), tuple(claims))


def with_address(claim: Claim, address: str) -> Claim:
    return replace(claim, address=address).charged(claim.charges)


def order_for(state: PassState, situation: Situation, batch: Batch) -> Order:
    """Makes the launch templates that are not there yet. Raises AwsError."""
    launch = batch.launches[0]
    node_class = situation.config.classes[batch.claims[0].node_class]
    token = f"dunnage-{batch.id}"
    options = _with_fallback(launch)
    templates = {one: _template(state, situation, launch, one) for one in options}

    def request(choices: Sequence[Option]) -> dict[str, Any]:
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
                choices=tuple((templates[one], one.instance_type.name) for one in choices),
            )
        )

    fallback = options[len(launch.options) :]
    return Order(
        id=batch.id,
        token=token,
        request=request(launch.options),
        other_request=request(fallback) if fallback else None,
        variants={one.instance_type.name: _variant(one) for one in options},
        templates=tuple(sorted(set(templates.values()))),
    )


def _kind(launch: Launch) -> Hashable:
    return (
        (launch.pool, launch.subnet, launch.capacity_type, launch.reservation),
        (launch.takes_slot_of, _needs_efa(launch), tuple(sorted(launch.labels.items()))),
        tuple((one.instance_type.name, one.disk, one.image) for one in launch.options),
    )


def _needs_efa(launch: Launch) -> bool:
    return any(EFA in pod.shape.requests for pod in launch.pods)


def _with_fallback(launch: Launch) -> tuple[Option, ...]:
    types = {one.instance_type.name for one in launch.options}
    if launch.fallback is None or launch.fallback.instance_type.name in types:
        return launch.options
    return (*launch.options, launch.fallback)


def _variant(option: Option) -> Variant:
    disk_gib = option.disk.filesystem_gib
    return Variant(option.hourly_cost, disk_gib, option.image, option.allocatable, option.charges)


def _claim(
    state: PassState, situation: Situation, launch_id: str, number: int, launch: Launch
) -> Claim:
    pool, planned = situation.config.pools[launch.pool], launch.planned
    requested = {name for pod in launch.pods for name in pod.shape.requests}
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
        charges=largest(one.charges for one in _with_fallback(launch)),
        launch=launch_id,
        why=launch.why,
        labels=launch.labels,
        bought_for=dict(Counter(pod.shape.digest for pod in launch.pods)),
        awaits=tuple(sorted(name for name in requested if "/" in name)),
        pool_digest=pool.digest,
        class_digest=situation.config.classes[pool.node_class].digest,
        security_groups=situation.supply.classes[pool.node_class].security_groups,
        reservation=launch.reservation,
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
