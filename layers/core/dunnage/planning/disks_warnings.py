"""Warns of storage that is valid, but will not do what its author expects."""

from collections.abc import Iterable, Iterator, Sequence

from dunnage.config.user_parts import local_storage
from dunnage.model import ebs
from dunnage.model.catalog import InstanceType
from dunnage.model.configuration import Config
from dunnage.model.disk_layout import BOOT_DEVICES, layout_of
from dunnage.model.disks import Aggregate, Volume
from dunnage.model.node_classes import Family, NodeClass
from dunnage.model.plan import Launch, Option
from dunnage.planning.disks import type_obstacle
from dunnage.planning.disks_speed import ebs_bandwidth

_AGGREGATE = "spec.ephemeralStorage.aggregate"
_AL2023_ROOT_GIB = 20
# MiB/s for each vCPU. A default gp3 volume is below the first from 48 vCPUs up.
_SLOW_PER_CPU = 3
_ADVISED_PER_CPU = 8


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
    return [*warnings, *_small_root(node_class), *_hidden_attachments(node_class)]


def slow_disk_notes(launches: Iterable[Launch], config: Config) -> list[str]:
    """Returns a note for each class whose planned nodes would pull images through a slow disk."""
    slow: dict[str, list[tuple[Option, float]]] = {}
    for launch in launches:
        node_class, option = config.classes[config.pools[launch.pool].node_class], launch.planned
        devices = {member.device for member in layout_of(node_class).members}
        members = [volume for volume in option.disk.volumes if volume.device in devices]
        if option.disk.instance_store or not members:
            continue
        speed, instance_type = _throughput(members), option.instance_type
        # A disk that is near the instance's own limit has little to gain.
        if speed < min(_SLOW_PER_CPU * instance_type.vcpus, ebs_bandwidth(instance_type) / 2):
            slow.setdefault(node_class.name, []).append((option, speed))
    notes = []
    for name, found in sorted(slow.items()):
        option, speed = max(found, key=lambda pair: pair[0].instance_type.vcpus / pair[1])
        nodes = "a node" if len(found) == 1 else f"{len(found)} nodes"
        notes.append(
            f"{nodes} of class {name} would pull images through a slow disk: "
            f"{option.instance_type.name} has {speed:.0f} MiB/s for {option.instance_type.vcpus} "
            f"vCPUs; set ephemeralStorage.throughputPerCPU to {_ADVISED_PER_CPU} or so"
        )
    return notes


def _throughput(members: Sequence[Volume]) -> float:
    # Every member takes an equal share of a stripe, so the slowest sets the pace.
    return len(members) * min(map(ebs.throughput, members))


def _hidden_attachments(node_class: NodeClass) -> Iterator[tuple[str, str]]:
    metadata, volumes = node_class.metadata, layout_of(node_class).volumes
    if node_class.storage.stripes and (metadata.hop_limit < 2 or metadata.endpoint == "disabled"):
        yield (
            "spec.ephemeralStorage.stripes",
            "take attachment slots that the EBS CSI driver will offer to pods, as it cannot reach "
            f"instance metadata; give the driver --reserved-volume-attachments={len(volumes)}",
        )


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
    speed = _throughput(members)
    on_ebs = [
        instance_type
        for instance_type in slowest_first
        if not (node_class.instance_store_raid and instance_type.local_gb)
    ]
    slow = [instance_type for instance_type in on_ebs if ebs_bandwidth(instance_type) < speed]
    if slow:
        yield (
            f"the array delivers {speed:.0f} MiB/s, more than the EBS bandwidth of {len(slow)} of "
            f"{len(on_ebs)} instance types; {slow[0].name} sustains "
            f"{ebs_bandwidth(slow[0]):.0f} MiB/s"
        )
