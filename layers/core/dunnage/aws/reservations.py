"""Finds capacity reservations, and tells which of them have ended or are about to."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

from dunnage.aws.calls import listing, where
from dunnage.aws.selectors import filters
from dunnage.model.node_classes import SelectorTerm
from dunnage.model.placement import PlacementGroup
from dunnage.model.supply import Reservation

if TYPE_CHECKING:
    from types_boto3_ec2 import EC2Client
    from types_boto3_ec2.type_defs import CapacityReservationTypeDef

# EC2 starts to terminate a block's instances 30 minutes before its end. Karpenter drains from 40.
DRAIN_BEFORE_END = timedelta(minutes=40)
# A node that starts later would be drained before it had done any work.
_LAUNCH_BEFORE_END = DRAIN_BEFORE_END + timedelta(minutes=10)


class Endings(NamedTuple):
    """The ids of the reservations that nodes cannot count on any longer."""

    lapsed: frozenset[str]  # their instances, if they still run, are billed as on-demand
    ending_blocks: frozenset[str]  # EC2 is about to terminate their instances


def selected_reservations(
    ec2: EC2Client, terms: Iterable[SelectorTerm]
) -> list[CapacityReservationTypeDef]:
    """Returns the active reservations that match. A class goes on after they have all ended."""
    names = {"owner": "owner-id", "match_criteria": "instance-match-criteria"}
    matching = {
        item["CapacityReservationId"]: item
        for term in terms
        for item in listing(
            ec2.describe_capacity_reservations,
            "CapacityReservations",
            Filters=[*filters(term, **names), where("state", "active")],
        )
        # There is no filter for ids, and asking for one that has lapsed is an error.
        if term.id in (None, item["CapacityReservationId"])
    }
    return [item for _, item in sorted(matching.items())]


def usable_reservations(
    items: Iterable[CapacityReservationTypeDef], group: PlacementGroup | None, now: datetime | None
) -> tuple[Reservation, ...]:
    """Returns the reservations that a Linux node can use, in this placement group or in none."""
    return tuple(
        Reservation(
            item["CapacityReservationId"],
            item["InstanceType"],
            item["AvailabilityZone"],
            0
            if now and _block_ends_by(item, now + _LAUNCH_BEFORE_END)
            else item["AvailableInstanceCount"],
            is_block=_is_block(item),
            interruptible=item.get("Interruptible", False),
            dedicated=item["Tenancy"] == "dedicated",
        )
        for item in items
        if item["InstancePlatform"] == "Linux/UNIX"
        and item.get("PlacementGroupArn", "").partition("/")[2] in ("", group and group.name)
    )


def reservation_endings(ec2: EC2Client, now: datetime) -> Endings:
    """Returns the reservations that EC2 says are over, or nearly. One it omits is in neither."""
    lapsed, ending_blocks = set(), set()
    for item in listing(ec2.describe_capacity_reservations, "CapacityReservations"):
        if _block_ends_by(item, now + DRAIN_BEFORE_END):
            ending_blocks.add(item["CapacityReservationId"])
        elif item["State"] in ("expired", "cancelled"):
            lapsed.add(item["CapacityReservationId"])
    return Endings(frozenset(lapsed), frozenset(ending_blocks))


def _is_block(item: CapacityReservationTypeDef) -> bool:
    return item.get("ReservationType") == "capacity-block"


def _block_ends_by(item: CapacityReservationTypeDef, moment: datetime) -> bool:
    return _is_block(item) and "EndDate" in item and item["EndDate"] <= moment
