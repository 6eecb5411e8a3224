"""Compares a probe's node with its plan, in room, disk, RAID array, labels and taints."""

from collections.abc import Iterator, Mapping

from dunnage.model.claims import Claim
from dunnage.model.findings import Finding, ProbeStep
from dunnage.model.nodes import Node
from dunnage.model.pools import Pool
from dunnage.model.quantity import GIB
from dunnage.model.resources import CPU, MEMORY, PODS, STORAGE, format_amount
from dunnage.model.taints import PREFER_NO_SCHEDULE

_LEAST_SHARE = 0.98  # of what was planned; the reconciler learns a smaller difference unnoticed
_LEAST_SHARE_OF_ARRAY = 0.9  # the filesystem takes some of the volumes for itself
_CORDON = "node.kubernetes.io/unschedulable"


def inspect(
    claim: Claim, pool: Pool, node: Node, planned_labels: Mapping[str, str], array: str
) -> Iterator[Finding]:
    """Yields a finding for each comparison. `array` describes the volumes to stripe, if any."""
    yield _room(claim, node)
    yield _disk(claim, node)
    if array:
        yield _array(claim, node, array)
    yield _labels(pool, node, planned_labels)
    yield _taints(pool, node)


def _room(claim: Claim, node: Node) -> Finding:
    names = (CPU, MEMORY, PODS, *claim.awaits)
    if lacks := [lack for name in names if (lack := _lack(claim, node, name))]:
        remedy = f"state what kubelet reserves in the kubelet of class {claim.node_class}"
        return Finding(ProbeStep.ROOM, False, f"it offers {'; '.join(lacks)}; {remedy}")
    offered = (f"{format_amount(name, node.allocatable[name])} {name}" for name in names)
    return Finding(ProbeStep.ROOM, True, ", ".join(offered))


def _disk(claim: Claim, node: Node) -> Finding:
    if lack := _lack(claim, node, STORAGE):
        remedy = f"check which volume of class {claim.node_class} holds /var/lib/kubelet"
        return Finding(ProbeStep.DISK, False, f"it offers {lack}; {remedy}")
    return Finding(ProbeStep.DISK, True, f"{node.allocatable[STORAGE] / GIB:.1f}Gi for pods")


def _lack(claim: Claim, node: Node, name: str) -> str:
    offered, planned = node.allocatable[name], claim.allocatable[name]
    if offered >= planned * _LEAST_SHARE:
        return ""
    return f"{format_amount(name, offered)} {name}, not the planned {format_amount(name, planned)}"


def _array(claim: Claim, node: Node, array: str) -> Finding:
    """Judges the array by the size of kubelet's filesystem, which is all that a Node shows."""
    gib = node.capacity[STORAGE] / GIB
    size = f"kubelet's filesystem has {gib:.0f}Gi of the {claim.disk_gib}Gi of {array}"
    if gib >= claim.disk_gib * _LEAST_SHARE_OF_ARRAY:
        return Finding(ProbeStep.RAID, True, size)
    remedy = "the array was not built, or kubelet is not on it; check the user data and the image"
    return Finding(ProbeStep.RAID, False, f"{size}: {remedy}")


def _labels(pool: Pool, node: Node, planned: Mapping[str, str]) -> Finding:
    wrong = [
        f"{key} is {node.labels.get(key, 'missing')}, not {value}"
        for key, value in planned.items()
        if node.labels.get(key) != value
    ]
    if wrong:
        remedy = f"stop whatever changes labels, or correct pool {pool.name}"
        return Finding(ProbeStep.LABELS, False, f"{'; '.join(wrong)}; {remedy}")
    return Finding(ProbeStep.LABELS, True, f"all {len(planned)} are as planned")


def _taints(pool: Pool, node: Node) -> Finding:
    wrong = [f"it lacks the taint {taint}" for taint in pool.taints if taint not in node.taints]
    wrong += [
        f"it has the taint {taint}, which pool {pool.name} does not list"
        for taint in node.taints
        if taint not in pool.taints and taint.key != _CORDON and taint.effect != PREFER_NO_SCHEDULE
    ]
    if wrong:
        remedy = "stop whatever changes taints, or correct the pool's taints or startupTaints"
        return Finding(ProbeStep.TAINTS, False, f"{'; '.join(wrong)}; {remedy}")
    return Finding(ProbeStep.TAINTS, True, ", ".join(map(str, pool.taints)) or "none, as planned")
