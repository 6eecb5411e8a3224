"""Gives a row to each instance of ours that has none, from its tags."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.table import ConflictError
from dunnage.model import labels
from dunnage.model.caps import node_charges
from dunnage.model.catalog import Catalog
from dunnage.model.claims import Claim, State
from dunnage.model.instances import Instance


def orphans(book: Ledger, listing: Mapping[str, Instance]) -> list[Instance]:
    """While its launch is open, an instance belongs to one of that launch's claims."""
    bound = {claim.instance_id for claim in book.claims.values()}
    return [
        instance
        for instance in listing.values()
        if instance.id not in bound
        and not instance.has_ended
        and instance.tags.get(labels.TAG_LAUNCH) not in book.orders
    ]


def adopt_orphans(state: PassState, report: PassReport, listing: Mapping[str, Instance]) -> None:
    """From then on it is like any other: it joins and works, or is ended at the deadline."""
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


def claim_for(instance: Instance, catalog: Catalog, address: str | None, now: datetime) -> Claim:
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
        id=f"adopted-{instance.id}",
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
        reservation=instance.reservation,
        instance_id=instance.id,
        launched_at=instance.launched_at,
    )
    return replace(claim, address=address, has_address=bool(address)).charged(charges)


def _word(tag: str) -> str:
    """It becomes part of a counter's name, which is read back by splitting it at spaces."""
    return "-".join(tag.split())


def _figure(tag: str) -> float:
    """Anyone may have edited a tag, and the instance must be counted all the same."""
    return float(tag) if tag.replace(".", "", 1).isdecimal() else 0.0
