"""Tells which instance types cannot be launched as a node class describes."""

from dunnage.model.catalog import InstanceType
from dunnage.model.node_classes import Family, NodeClass
from dunnage.model.placement import Strategy
from dunnage.model.resources import EFA
from dunnage.model.supply import ClassSupply


def unsupported(node_class: NodeClass, supply: ClassSupply, instance_type: InstanceType) -> str:
    """Returns what the type cannot do that the class needs, as words to follow its name, or ""."""
    if node_class.family is Family.AL2023 and instance_type.name.startswith("a1."):
        return "cannot run AL2023"
    if supply.ipv6 and not instance_type.nitro:
        return "is a Xen type, whose pods get no IPv6 addresses"
    if node_class.connection_tracking and not instance_type.nitro:
        return "is a Xen type, which takes no connectionTracking"
    if node_class.nested_virtualization and not instance_type.nested_virtualization:
        return "has no nested virtualization"
    if (group := supply.placement_group) and not _may_join(instance_type, group.strategy):
        return f"cannot join a {group.strategy} placement group"
    return _interface_obstacle(node_class, instance_type) if node_class.interfaces else ""


def _may_join(instance_type: InstanceType, strategy: Strategy) -> bool:
    if instance_type.placement_strategies is None:
        return not (strategy is Strategy.CLUSTER and instance_type.burstable)
    return strategy in instance_type.placement_strategies


def _interface_obstacle(node_class: NodeClass, instance_type: InstanceType) -> str:
    most_efa = instance_type.extended[EFA]
    # Where a catalog lists no cards, there is at least one for each EFA interface.
    cards = instance_type.cards or (instance_type.interfaces,) * max(1, most_efa)
    for interface in node_class.interfaces:
        if interface.card >= len(cards):
            return f"has no network card {interface.card}"
        if interface.device >= cards[interface.card]:
            return f"has no device {interface.device} on network card {interface.card}"
    if sum(interface.is_efa_only for interface in node_class.interfaces) > most_efa:
        return f"has only {most_efa} EFA interfaces" if most_efa else "has no EFA"
    return ""
