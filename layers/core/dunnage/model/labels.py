"""Names the label, annotation and tag keys that Dunnage reads or writes."""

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
COMPUTE_TYPE = "eks.amazonaws.com/compute-type"

# Load balancers send no new connections to a node with this label, whatever its value.
EXCLUDE_FROM_LOAD_BALANCERS = "node.kubernetes.io/exclude-from-external-load-balancers"

# Karpenter takes a node with its class label for its own, so ours has another key.
KARPENTER_NODE_CLASS = "karpenter.k8s.aws/ec2nodeclass"
NODE_CLASS = "dunnage/nodeclass"

# The key under which a `matchFields` term on the node's name is kept among label requirements.
NODE_NAME = "metadata.name"

DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
IMAGE_SIZE = "dunnage/image-size"
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"

TAG_CLUSTER = "dunnage:cluster"
TAG_LAUNCH = "dunnage:launch"
TAG_POOL = "dunnage:pool"
TAG_NODE_CLASS = "dunnage:nodeclass"
TAG_DISK_GIB = "dunnage:disk-gib"
TAG_DISK_COST = "dunnage:disk-hourly-cost"

ON_DEMAND = "on-demand"
SPOT = "spot"
RESERVED = "reserved"

# Older spellings, which nodes carry beside the current ones.
ALIASES = {
    "beta.kubernetes.io/arch": ARCH,
    "beta.kubernetes.io/os": OS,
    "beta.kubernetes.io/instance-type": INSTANCE_TYPE,
    "failure-domain.beta.kubernetes.io/region": REGION,
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "topology.ebs.csi.aws.com/zone": ZONE,
}
