"""Decides which label keys a pool may set or select on."""

from typing import Annotated

from pydantic import AfterValidator

from dunnage.config.faults import suggestion
from dunnage.config.schema.values import LabelKey
from dunnage.model import labels

_TYPE_TRAITS = """
    category family generation size cpu cpu-manufacturer cpu-sustained-clock-speed-mhz memory
    ebs-bandwidth network-bandwidth local-nvme hypervisor encryption-in-transit-supported
    capability-flex pods gpu-name gpu-manufacturer gpu-count gpu-memory
    accelerator-name accelerator-manufacturer accelerator-count
"""
FAMILY = labels.INSTANCE_PREFIX + "family"
OF_TYPE = frozenset(
    {labels.INSTANCE_TYPE, labels.ARCH, labels.OS}
    | {labels.INSTANCE_PREFIX + trait for trait in _TYPE_TRAITS.split()}
)
OF_PLACE = frozenset({labels.REGION, labels.ZONE, labels.ZONE_ID})
WELL_KNOWN = (
    OF_TYPE | OF_PLACE | labels.OF_PLACEMENT | {labels.CAPACITY_TYPE, labels.RESERVATION_ID}
)
# In these, a key that is nearly a well-known one is taken for a slip.
_WELL_KNOWN_DOMAINS = ("kubernetes.io", "beta.kubernetes.io", "topology.kubernetes.io")

_OURS = "Dunnage sets this label itself"
_REFUSED = {
    labels.POOL: _OURS,
    labels.NODE_CLASS: _OURS,
    labels.HOSTNAME: "each node has its own hostname",
    labels.KARPENTER_NODE_CLASS: "Karpenter would take a node with this label for its own",
    labels.COMPUTE_TYPE: "EKS sets this label on the nodes that it manages",
    "node.kubernetes.io/windows-build": "Windows nodes are not supported",
    "karpenter.sh/provisioner-name": f"this is the v1alpha5 label; v1 has {labels.POOL}",
}


def _within(domain: str, *parents: str) -> bool:
    return any(domain == parent or domain.endswith(f".{parent}") for parent in parents)


def _node_label(written: str) -> str:
    key = labels.ALIASES.get(written, written)
    if key in WELL_KNOWN:
        return key
    if key in _REFUSED:
        raise ValueError(f"{key} may not be used: {_REFUSED[key]}")
    domain = key.rpartition("/")[0]
    if _within(domain, "karpenter.sh", "karpenter.k8s.aws", "dunnage"):
        raise ValueError(f"{key} is not a label that Dunnage knows{suggestion(key, WELL_KNOWN)}")
    if domain in _WELL_KNOWN_DOMAINS and (advice := suggestion(key, WELL_KNOWN, cutoff=0.85)):
        raise ValueError(f"{key} is not a label that Kubernetes sets{advice}")
    return key


NodeLabel = Annotated[LabelKey, AfterValidator(_node_label)]
