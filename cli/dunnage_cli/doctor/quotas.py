"""Checks EC2's vCPU quotas against what the region's instances already use."""

import re
from collections import Counter
from functools import cached_property
from typing import NamedTuple

from dunnage.aws.calls import call, listing
from dunnage.config.type_filter import types_meeting
from dunnage.ledger.catalogs import Catalogs
from dunnage.model.catalog import Catalog
from dunnage.model.labels import CAPACITY_TYPE, ON_DEMAND, SPOT
from dunnage.model.pools import Pool
from dunnage_cli.deployment import Deployment
from dunnage_cli.doctor.results import Result, failed, ok, warning

# By the letters that a type's name starts with: the group's name, and its on-demand and spot codes.
_GROUPS = {
    "dl": ("DL", "L-6E869C2A", "L-85EED4F7"),
    "hpc": ("HPC", "L-F7808C92", None),
    "inf": ("Inf", "L-1945791B", "L-B5D1601B"),
    "mac": ("Mac", None, None),
    "trn": ("Trn", "L-2C3B7624", "L-6B0D517C"),
    "g|vt": ("G and VT", "L-DB2E81BA", "L-3819A6DF"),
    "f": ("F", "L-74FC7D96", "L-88CF9481"),
    "p": ("P", "L-417A185B", "L-7212CCBC"),
    "u": ("High Memory", "L-43DA4232", None),
    "x": ("X", "L-7295265B", "L-E3A00192"),
    "": ("Standard", "L-1216C47A", "L-34B43A08"),
}
_NEARLY_USED = 0.8


class _Quota(NamedTuple):
    name: str
    code: str


class Quotas:
    """The region's vCPU quotas and their use, each read once."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._limits: dict[_Quota, int] = {}

    def result(self, pool: Pool) -> Result:
        """Checks, for each capacity type of a pool, the quota that has the most room for it."""
        if self._catalog is None:
            return warning("not checked, as there is no catalog")
        names = types_meeting(pool.requirements, self._catalog)
        roomiest: list[tuple[_Quota, bool]] = []
        for capacity_type in filter(pool.requirements.get(CAPACITY_TYPE).allows, (ON_DEMAND, SPOT)):
            smallest: dict[_Quota, int] = {}
            for name in sorted(names):
                if quota := _quota_of(name, capacity_type):
                    vcpus = self._catalog.types[name].vcpus
                    smallest[quota] = min(vcpus, smallest.get(quota, vcpus))
            # A pool that allows the ordinary families is rarely served by the others.
            standard = [quota for quota in smallest if quota.code in _GROUPS[""]]
            spare = {quota: self._left(quota) - smallest[quota] for quota in standard or smallest}
            if spare:
                best = max(spare, key=spare.__getitem__)
                roomiest.append((best, spare[best] >= 0))
        return self._judged(roomiest) if roomiest else ok("none applies")

    def _judged(self, roomiest: list[tuple[_Quota, bool]]) -> Result:
        summary = "; ".join(
            f"{self._used[quota]:,} of {self._limits[quota]:,} {quota.name} vCPUs in use"
            for quota, _ in roomiest
        )
        tight = [
            quota.code
            for quota, has_room in roomiest
            if not has_room or self._used[quota] > self._limits[quota] * _NEARLY_USED
        ]
        remedy = f"ask Service Quotas for more of {', '.join(tight)}"
        if not any(has_room for _, has_room in roomiest):
            return failed(f"the quota is used up: {summary}; {remedy}")
        return warning(f"{summary}; {remedy}") if tight else ok(summary)

    def _left(self, quota: _Quota) -> int:
        if quota not in self._limits:
            client = self._deployment.outside.client("service-quotas")
            reply = call(client.get_service_quota, ServiceCode="ec2", QuotaCode=quota.code)
            self._limits[quota] = int(reply["Quota"]["Value"])
        return self._limits[quota] - self._used[quota]

    @cached_property
    def _catalog(self) -> Catalog | None:
        return Catalogs(self._deployment.table).load()

    @cached_property
    def _used(self) -> Counter[_Quota]:
        """The vCPUs of all the region's running instances, whoever launched them."""
        ec2, used = self._deployment.outside.client("ec2"), Counter[_Quota]()
        types = self._catalog.types if self._catalog else {}
        for group in listing(ec2.describe_instances, "Reservations", MaxResults=1000):
            for instance in group["Instances"]:
                name, cpus = instance["InstanceType"], instance.get("CpuOptions", {})
                quota = _quota_of(name, instance.get("InstanceLifecycle", ON_DEMAND))
                if quota and instance["State"]["Name"] in ("pending", "running"):
                    reported = cpus.get("CoreCount", 0) * cpus.get("ThreadsPerCore", 1)
                    used[quota] += types[name].vcpus if name in types else reported
        return used


def _quota_of(instance_type: str, capacity_type: str) -> _Quota | None:
    group, on_demand, spot = next(
        codes for letters, codes in _GROUPS.items() if re.match(letters, instance_type)
    )
    code = {ON_DEMAND: on_demand, SPOT: spot}.get(capacity_type)
    return _Quota(f"{capacity_type} {group}", code) if code else None
