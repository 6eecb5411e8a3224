"""Finds drift: a node that is not what its pool and class would launch.

Whatever is not known, on the claim's side or on AWS's, is no drift.
"""

from dunnage.model.catalog import InstanceType
from dunnage.model.claims import Claim
from dunnage.model.nodes import Node
from dunnage.model.pools import Pool, node_labels
from dunnage.model.situation import Situation
from dunnage.model.supply import ClassSupply
from dunnage.planning.removal.drift_placement import placement_drift


def drift(situation: Situation, claim: Claim, node: Node, pool: Pool) -> str:
    """Returns how the node has drifted from its pool or class, or "" if it has not."""
    node_class = situation.config.classes.get(pool.node_class)
    if node_class is None or pool.name not in situation.config.pools:
        return ""
    if _differ(claim.pool_digest, pool.digest):
        return f"the template of pool {pool.name} has changed"
    if _differ(claim.class_digest, node_class.digest):
        return f"class {node_class.name} has changed"
    instance_type = situation.catalog.types.get(claim.instance_type)
    if instance_type is not None and claim.zone in situation.catalog.zones:
        expected = node_labels(
            pool, situation.catalog, instance_type, claim.zone, claim.capacity_type
        )
        labels = {**expected, **node.labels, **claim.labels}
        for key, allowed in pool.requirements.terms:
            if not allowed.allows(labels.get(key)):
                return f"pool {pool.name} now requires {key} {allowed}"
    class_supply = situation.supply.classes.get(node_class.name)
    selection = _deselected(claim, instance_type, class_supply) if class_supply else ""
    selection = selection or placement_drift(claim, node.labels, node_class, class_supply)
    return selection and f"class {node_class.name} {selection}"


def _deselected(claim: Claim, instance_type: InstanceType | None, class_supply: ClassSupply) -> str:
    """Names the claim's image, subnet or security groups if its class selects others."""
    image = class_supply.image_for(instance_type.labels) if instance_type else None
    if image is not None and _differ(claim.image, image.id):
        return f"now selects image {image.id}, not {claim.image}"
    subnets = {subnet.id for subnet in class_supply.subnets}
    if claim.subnet and subnets and claim.subnet not in subnets:
        return f"no longer selects subnet {claim.subnet}"
    if _differ(set(claim.security_groups), set(class_supply.security_groups)):
        return "now selects other security groups"
    return ""


def _differ(had: object, wanted: object) -> bool:
    """Returns whether two values are both known, and differ."""
    return bool(had and wanted and had != wanted)
