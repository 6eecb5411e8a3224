"""Names the label, annotation and tag keys that Dunnage reads or writes."""

import re

ARCH = "kubernetes.io/arch"
OS = "kubernetes.io/os"
HOSTNAME = "kubernetes.io/hostname"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
REGION = "topology.kubernetes.io/region"
ZONE = "topology.kubernetes.io/zone"
ZONE_ID = "topology.k8s.aws/zone-id"
POOL = "karpenter.sh/nodepool"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
INSTANCE_PREFIX = "karpenter.k8s.aws/instance-"
RESERVATION_ID = "karpenter.k8s.aws/capacity-reservation-id"
RESERVATION_TYPE = "karpenter.k8s.aws/capacity-reservation-type"
RESERVATION_INTERRUPTIBLE = "karpenter.k8s.aws/capacity-reservation-interruptible"
PLACEMENT_GROUP_ID = "karpenter.k8s.aws/placement-group-id"
PLACEMENT_PARTITION = "karpenter.k8s.aws/placement-group-partition"
TENANCY = INSTANCE_PREFIX + "tenancy"
COMPUTE_TYPE = "eks.amazonaws.com/compute-type"

# Load balancers send no new connections to a node with this label, whatever its value.
EXCLUDE_FROM_LOAD_BALANCERS = "node.kubernetes.io/exclude-from-external-load-balancers"

# Karpenter takes a node with its class label for its own, so ours has another key.
KARPENTER_NODE_CLASS = "karpenter.k8s.aws/ec2nodeclass"
NODE_CLASS = "dunnage/nodeclass"
# Karpenter's nodes carry these, and DaemonSets select them. They do not make it claim a node.
REGISTERED = "karpenter.sh/registered"
INITIALIZED = "karpenter.sh/initialized"

# The key under which a `matchFields` term on the node's name is kept among label requirements.
NODE_NAME = "metadata.name"

DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
IMAGE_SIZE = "dunnage/image-size"
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"

TAG_EKS_CLUSTER = "eks:eks-cluster-name"
TAG_CLUSTER = "dunnage:cluster"
TAG_LAUNCH = "dunnage:launch"
TAG_POOL = "dunnage:pool"
TAG_NODE_CLASS = "dunnage:nodeclass"
TAG_DISK_GIB = "dunnage:disk-gib"
TAG_DISK_COST = "dunnage:disk-hourly-cost"

ON_DEMAND = "on-demand"
SPOT = "spot"
RESERVED = "reserved"
DEFAULT = "default"  # shared tenancy, or an ordinary capacity reservation
DEDICATED = "dedicated"
CAPACITY_BLOCK = "capacity-block"

# Labels that say where on EC2's hardware a node runs. The launch request follows from them.
OF_PLACEMENT = frozenset(
    {TENANCY, PLACEMENT_GROUP_ID, PLACEMENT_PARTITION, RESERVATION_TYPE, RESERVATION_INTERRUPTIBLE}
)

# Older spellings, which nodes carry beside the current ones.
ALIASES = {
    "beta.kubernetes.io/arch": ARCH,
    "beta.kubernetes.io/os": OS,
    "beta.kubernetes.io/instance-type": INSTANCE_TYPE,
    "failure-domain.beta.kubernetes.io/region": REGION,
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "topology.ebs.csi.aws.com/zone": ZONE,
}

_NAME = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_LABEL = re.compile(rf"(?:([a-z0-9][-a-z0-9.]{{0,252}})/)?{_NAME}=(?:{_NAME})?", re.ASCII)
_RESTRICTED = (".kubernetes.io", ".k8s.io")
_OPEN = (".kubelet.kubernetes.io", ".node.kubernetes.io")
_KUBELETS_OWN = {HOSTNAME, OS, ARCH, ZONE, REGION, *ALIASES}


def kubelet_may_set(key: str, value: str) -> bool:
    """Returns whether kubelet accepts this label in `--node-labels`. If not, it does not start."""
    match = _LABEL.fullmatch(f"{key}={value}")
    if match is None:
        return False
    domain = f".{match[1] or ''}"
    return key in _KUBELETS_OWN or domain.endswith(_OPEN) or not domain.endswith(_RESTRICTED)
