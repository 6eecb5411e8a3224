"""Gives a row to each instance of ours that has none, from its tags."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.ledger.control import Control
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.table import ConflictError
from dunnage.model import labels
from dunnage.model.caps import node_charges
from dunnage.model.catalog import Catalog
from dunnage.model.claims import Claim, State
from dunnage.model.instances import Instance
from dunnage.model.pods import EPOCH

_ADOPTED = "adopted-"


def orphans(ledger: Ledger, listing: Mapping[str, Instance]) -> list[Instance]:
    """Returns the live instances that have no row, and no open launch to give them one."""
    bound, open_launches = ledger.instance_ids, ledger.launch_ids
    return [
        instance
        for instance in listing.values()
        if instance.id not in bound
        and not instance.has_ended
        and instance.tags.get(labels.TAG_LAUNCH) not in open_launches
    ]


def adopt_orphans(state: PassState, report: PassReport, listing: Mapping[str, Instance]) -> None:
    """Gives each orphan a row. It then joins and works like any other, or is ended in time."""
    for instance in orphans(state.ledger, listing):
        state.runtime.check_time()
        address = state.runtime.instances.address_of(instance.id)
        claim = claim_for(instance, state.runtime.catalog, address, state.now)
        try:
            state.ledger.adopt(claim)
        except ConflictError:
            report.drift += 1
            report.problems.append(f"cannot adopt {instance.id}: run `dunnage ledger check`")
        else:
            report.claim_event(
                claim, state.node_of(claim), "Adopted", "it had our tags and no row", warning=True
            )


def is_adopted(claim: Claim) -> bool:
    """Whether the claim was made from an instance's tags, and not before a launch."""
    return claim.id == f"{_ADOPTED}{claim.instance_id}"


def date_adopted_claims(state: PassState) -> None:
    """Gives adopted claims the digests of their pool and class, without which they never drift.

    A new row takes them from the configuration that was in force at its launch. One that is in
    service already takes today's, so that it is replaced only for a later change.
    """
    undated = [
        claim
        for claim in state.ledger.having(State.LAUNCHED, State.REGISTERED, State.READY)
        if is_adopted(claim) and not claim.pool_digest and claim.pool in state.config.pools
    ]
    versions = Control(state.runtime.table).history() if undated else []
    for claim in undated:
        state.runtime.check_time()
        config = state.config
        if claim.state is State.LAUNCHED:
            earlier = (
                v for v in reversed(versions) if v.applied_at <= (claim.launched_at or EPOCH)
            )
            config = next((v.config for v in earlier if claim.pool in v.config.pools), config)
        pool = config.pools[claim.pool]
        class_digest = config.classes[pool.node_class].digest
        state.ledger.save(replace(claim, pool_digest=pool.digest, class_digest=class_digest))


def claim_for(instance: Instance, catalog: Catalog, address: str | None, now: datetime) -> Claim:
    """Returns the claim that an instance's tags describe. `address` is its Elastic IP, if any."""
    tags = instance.tags
    pool, node_class = (
        _word(tags.get(key, "")) for key in (labels.TAG_POOL, labels.TAG_NODE_CLASS)
    )
    bought = labels.RESERVED if instance.reservation else labels.ON_DEMAND
    capacity_type = labels.SPOT if instance.spot else bought
    price = catalog.price(instance.instance_type, instance.zone, capacity_type) or 0.0
    hourly_cost = price + _figure(tags.get(labels.TAG_DISK_COST, ""))
    disk_gib = int(_figure(tags.get(labels.TAG_DISK_GIB, "")))
    charges = node_charges(
        pool=pool,
        zone=instance.zone,
        subnet=instance.subnet,
        instance_type=catalog.types.get(instance.instance_type),
        hourly_cost=hourly_cost,
        disk_gib=disk_gib,
        addresses=node_class if address else "",
    )
    claim = Claim(
        id=f"{_ADOPTED}{instance.id}",
        pool=pool,
        node_class=node_class,
        state=State.LAUNCHED,
        created_at=now,
        zone=instance.zone,
        subnet=instance.subnet,
        capacity_type=capacity_type,
        instance_type=instance.instance_type,
        hourly_cost=hourly_cost,
        disk_gib=disk_gib,
        image=instance.image,
        launch=tags.get(labels.TAG_LAUNCH, ""),
        why="adopted: it had our tags and no row",
        labels=instance.labels,
        reservation=instance.reservation,
        instance_id=instance.id,
        launched_at=instance.launched_at,
    )
    return replace(claim, address=address, has_address=bool(address)).charged(charges)


def _word(tag: str) -> str:
    """Returns a tag without spaces, since a counter's name is read back by splitting at them."""
    return "-".join(tag.split())


def _figure(tag: str) -> float:
    """Returns a tag's number, or 0 if someone has spoilt it: the instance must still count."""
    return float(tag) if tag.replace(".", "", 1).isdecimal() else 0.0
