"""Warns of storage that is valid, but will not do what its author expects."""

from collections.abc import Iterable, Iterator

from dunnage.config.user_parts import local_storage
from dunnage.model import ebs
from dunnage.model.catalog import InstanceType
from dunnage.model.disk_layout import BOOT_DEVICES, layout_of
from dunnage.model.disks import Aggregate
from dunnage.model.node_classes import Family, NodeClass
from dunnage.model.quantity import MIB
from dunnage.planning.disks import type_obstacle

_AGGREGATE = "spec.ephemeralStorage.aggregate"
_AL2023_ROOT_GIB = 20


def disk_warnings(node_class: NodeClass, types: Iterable[InstanceType]) -> list[tuple[str, str]]:
    """Returns warnings as field paths and causes, for a valid class and its pools' types."""
    allowed = sorted(
        types, key=lambda instance_type: (instance_type.ebs_mb_per_second, instance_type.name)
    )
    warnings = [(_AGGREGATE, cause) for cause in _bandwidth(node_class, allowed)]
    if obstacles := [
        cause for instance_type in allowed if (cause := type_obstacle(node_class, instance_type))
    ]:
        cause = f"rules out {len(obstacles)} of {len(allowed)} instance types: {obstacles[0]}"
        warnings.append(("spec.blockDeviceMappings", cause))
    is_unplanned = node_class.family is Family.AL2023 and not node_class.instance_store_raid
    if is_unplanned and local_storage(node_class.user_data) in ("RAID0", "RAID10"):
        cause = (
            "puts pods on instance store, which plans count only with instanceStorePolicy: RAID0"
        )
        warnings.append(("spec.userData", cause))
    return warnings + list(_small_root(node_class))


def _small_root(node_class: NodeClass) -> Iterator[tuple[str, str]]:
    if not any((term.alias or "").startswith("al2023@") for term in node_class.image_terms):
        return
    for index, volume in enumerate(node_class.volumes):
        if volume.device == BOOT_DEVICES[0] and ebs.gib_of(volume) < _AL2023_ROOT_GIB:
            yield (
                f"spec.blockDeviceMappings[{index}].ebs.volumeSize",
                f"is under the {_AL2023_ROOT_GIB}Gi of EKS's AL2023 images, "
                "and EC2 refuses a volume that is smaller than its snapshot",
            )


def _bandwidth(node_class: NodeClass, slowest_first: list[InstanceType]) -> Iterator[str]:
    members = layout_of(node_class).members
    if node_class.storage.aggregate is Aggregate.NONE or len(members) < 2:
        return
    # Every member takes an equal share of a stripe, so the slowest sets the pace.
    speed = len(members) * min(map(ebs.throughput, members))
    on_ebs = [
        instance_type
        for instance_type in slowest_first
        if not (node_class.instance_store_raid and instance_type.local_gb)
    ]
    slow = [
        instance_type
        for instance_type in on_ebs
        if 0 < instance_type.ebs_mb_per_second * 10**6 < speed * MIB
    ]
    if slow:
        yield (
            f"the array delivers {speed:.0f} MiB/s, more than the EBS bandwidth of {len(slow)} of "
            f"{len(on_ebs)} instance types; {slow[0].name} sustains "
            f"{slow[0].ebs_mb_per_second * 10**6 / MIB:.0f} MiB/s"
        )
