"""Defines the instance types that EC2 sells in one region, and their prices."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from dunnage.model.labels import SPOT
from dunnage.model.resources import NOTHING, Resources


@dataclass(frozen=True, slots=True)
class InstanceType:
    """An EC2 instance type, with the figures that decide what a node of it can hold."""

    name: str
    vcpus: int
    memory_mib: int  # as advertised
    arch: str  # amd64 or arm64
    labels: Mapping[str, str] = field(default_factory=dict, hash=False)  # those that its type fixes
    extended: Resources = NOTHING  # accelerators, EFA and pod ENIs
    interfaces: int = 1  # on the default network card
    addresses_per_interface: int = 1
    nitro: bool = True
    metal: bool = False
    burstable: bool = False
    local_disks: int = 0  # NVMe instance-store disks
    local_gb: int = 0  # their total, in EC2's decimal gigabytes
    attachment_slots: int = 28
    slots_are_shared: bool = True  # with network interfaces and local disks
    ebs_mb_per_second: float = 0.0  # sustained; 0 when EC2 does not say
    ebs_iops: int = 0
    cards: tuple[int, ...] = ()  # the interfaces on each network card; empty when not known
    placement_strategies: frozenset[str] | None = None  # None when not known
    nested_virtualization: bool = False

    def __hash__(self) -> int:
        return hash(self.name)


@dataclass(frozen=True, slots=True)
class Offering:
    """The prices of one instance type in one zone, in dollars an hour."""

    on_demand: float
    spot: float | None = None


@dataclass(frozen=True, eq=False)
class Catalog:
    """The instance types, zones and prices of one region. The built-in one is `approximate`."""

    region: str
    priced_at: str
    zones: Mapping[str, str]  # name: id
    types: Mapping[str, InstanceType]
    offerings: Mapping[tuple[str, str], Offering]  # by type and zone
    approximate: bool = False
    refreshed_at: datetime | None = None  # when it was stored in the ledger, if it came from there

    def price(self, instance_type: str, zone: str, capacity_type: str) -> float | None:
        """Returns dollars an hour, or None where the type is not sold that way.

        A capacity reservation is billed at the on-demand rate.
        """
        offering = self.offerings.get((instance_type, zone))
        if offering is None:
            return None
        return offering.spot if capacity_type == SPOT else offering.on_demand
