"""Corrects the estimates of a class's nodes by what its earlier nodes really offered."""

from dataclasses import replace

from dunnage.model.catalog import InstanceType
from dunnage.model.node_classes import NodeClass
from dunnage.model.resources import MEMORY, Resources
from dunnage.model.situation import Situation
from dunnage.planning.allocatable import machine_of


def corrected_allocatable(
    situation: Situation, node_class: NodeClass, instance_type: InstanceType, allocatable: Resources
) -> Resources:
    """Returns a type's allocatable resources less its class's shortfall, if it has one.

    Memory that was observed on the type already lacks the shortfall. So the shortfall is taken
    from the estimate, and the lower of the two figures counts.
    """
    shortfall = situation.supply.shortfalls.get(node_class.digest)
    if shortfall is None:
        return allocatable
    amounts = dict((allocatable - shortfall.allocatable).items())
    if missing_memory := shortfall.allocatable[MEMORY]:
        unobserved = replace(situation, supply=replace(situation.supply, observed={}))
        if estimate := machine_of(unobserved, node_class, instance_type):
            corrected = estimate.allocatable[MEMORY] - missing_memory
            amounts[MEMORY] = min(allocatable[MEMORY], corrected)
    return Resources((name, max(0, amount)) for name, amount in amounts.items())
