"""Finds, before any launch, user data that EC2 would refuse."""

from collections.abc import Iterable

from dunnage.bootstrap.boot import Boot
from dunnage.bootstrap.user_data import user_data
from dunnage.config.user_parts import MAX_USER_DATA, BadUserData
from dunnage.model import labels
from dunnage.model.disk_layout import layout_of
from dunnage.model.disks import Aggregate, Disk
from dunnage.model.node_classes import NodeClass
from dunnage.model.plan import KubeletSizing
from dunnage.model.pools import Pool
from dunnage.model.resources import CPU, MEMORY, STORAGE, Resources
from dunnage.model.supply import ClusterInfo

# Stand-ins for what is known only at launch, each as long as the real thing can be expected to be.
_CLUSTER = ClusterInfo("x" * 100, "x" * 100, "x" * 1500, "fd00:1111:2222::/108", "")
_KUBELET = KubeletSizing(737, Resources.parse({CPU: "1030m", MEMORY: "8362Mi", STORAGE: "1Gi"}))
_LAUNCH_LABELS = dict.fromkeys(
    (labels.CAPACITY_TYPE, labels.ZONE, labels.ZONE_ID, labels.REGION, labels.RESERVATION_ID),
    "x" * 30,
)


def check_user_data(node_class: NodeClass, pools: Iterable[Pool]) -> list[tuple[str, str]]:
    """Returns a field path and cause if a valid class's user data fails for any of its pools."""
    for pool in list(pools) or [Pool("default", node_class.name)]:
        try:
            size = max(len(user_data(boot).encode()) for boot in _boots(node_class, pool))
        except BadUserData as error:
            return [("spec.userData", str(error))]
        if size > MAX_USER_DATA:
            own = len(node_class.user_data.encode())
            cause = (
                f"comes to about {size} bytes for pool {pool.name} ({own} of your own, the rest "
                f"to join the cluster); EC2 takes 16 KB ({MAX_USER_DATA} bytes)"
            )
            return [("spec.userData", cause)]
    return []


def _boots(node_class: NodeClass, pool: Pool) -> list[Boot]:
    """Returns stand-ins for the pool's launches whose user data would be the longest."""
    layout = layout_of(node_class)
    is_striped = node_class.storage.aggregate is Aggregate.RAID0
    disks = [Disk((), 0, 0, tuple(member.device for member in layout.members if is_striped))]
    if node_class.instance_store_raid:
        disks.append(Disk((), 0, 0, instance_store=True))
    # A launch may pin any label that the pool's requirements name.
    pinned = {
        key: max(allowed.values, key=len, default="") for key, allowed in pool.requirements.terms
    }
    names = {labels.POOL: pool.name, labels.NODE_CLASS: node_class.name}
    node_labels = {**pinned, **_LAUNCH_LABELS, **pool.labels, **names}
    taints = pool.taints + pool.startup_taints
    if node_class.placement_term or node_class.reservation_terms:
        node_labels |= dict.fromkeys(labels.OF_PLACEMENT, "x" * 20)
    return [Boot(_CLUSTER, node_class, node_labels, taints, _KUBELET, disk) for disk in disks]
