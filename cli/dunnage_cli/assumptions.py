"""Lists the ways in which a plan made from files may differ from the reconciler's."""

from collections.abc import Iterator

from dunnage.model import labels
from dunnage.model.claims import State
from dunnage.model.situation import Situation
from dunnage_cli.terminal import counted


def assumptions(situation: Situation) -> list[str]:
    """Returns a note for each fact that the files lack and that could change the plan."""
    return [*_of_plans(situation), *_of_prices(situation), *lacking_in_files(situation)]


def lacking_in_files(situation: Situation) -> list[str]:
    """Returns those of the notes that bear on the steady state too."""
    return [*_of_settings(situation), *_of_cluster(situation)]


def _of_plans(situation: Situation) -> Iterator[str]:
    cluster = situation.cluster
    if situation.config.settings.shadow:
        yield "the mode is Shadow, so a stack would log this plan and do none of it"
    named = {node.labels[labels.POOL] for node in cluster.nodes if labels.POOL in node.labels}
    if absent := ", ".join(sorted(named - situation.config.pools.keys())):
        yield f"nodes whose pool is not in the input are never removed: {absent}"
    if situation.claims and not any(pod.node for pod in cluster.pods):
        yield "the input has Nodes but no pod on any of them, so they all count as empty"
    if not cluster.daemons and any(pod.owner_kind == "DaemonSet" for pod in cluster.pods):
        yield "the input has daemon pods but no DaemonSet, so new nodes keep no room for daemons"
    if leaving := sum(claim.state is State.DRAINING for claim in situation.claims):
        yield f"room is found for the pods of {counted(leaving, 'node')} already being removed"


def _of_settings(situation: Situation) -> Iterator[str]:
    config = situation.config
    if config.settings.limits.nodes_by_subnet:
        yield "nodesPerSubnet is not applied: files do not say which subnet a node is in"
    for name, node_class in config.classes.items():
        if node_class.address_terms and situation.supply.classes[name].addresses is None:
            yield f"class {name} selects Elastic IPs by tag, so their number is not a cap here"
        if node_class.reservation_terms:
            yield f"the capacity reservations of class {name} are not known here"


def _of_prices(situation: Situation) -> Iterator[str]:
    catalog = situation.catalog
    unpriced = [
        claim.instance_type or "no type label"
        for claim in situation.claims
        if catalog.price(claim.instance_type, claim.zone, claim.capacity_type) is None
    ]
    if unpriced:
        yield (
            f"the catalog has no price for {counted(len(unpriced), 'node')}, which costs and "
            f"savings leave out: {', '.join(sorted(set(unpriced)))}"
        )
    if elsewhere := {claim.zone for claim in situation.claims if claim.zone} - catalog.zones.keys():
        zones = ", ".join(sorted(elsewhere))
        yield f"nodes run in {zones}, but the catalog of {catalog.region} sells nothing there"
    wants_spot = any(
        pool.requirements.get(labels.CAPACITY_TYPE).allows(labels.SPOT)
        for pool in situation.config.pools.values()
    )
    if wants_spot and not any(offering.spot for offering in catalog.offerings.values()):
        yield "the catalog has no spot prices, so no spot node is planned"


def _of_cluster(situation: Situation) -> Iterator[str]:
    """Yields notes on the cluster's objects, mostly on what a partial dump leaves out."""
    cluster = situation.cluster
    if waiting := sum(not (pod.node or pod.pending) for pod in cluster.pods):
        why = "gated, preempting, being deleted or a daemon's"
        yield f"no node is planned for {counted(waiting, 'unbound pod')}: {why}"
    # A Node that was written by hand has no instance, and its name stands in for the id.
    real = (claim for claim in situation.claims if claim.instance_id != claim.node)
    if launched := sum(not claim.class_digest for claim in real):
        yield (
            f"files do not say what {counted(launched, 'running node')} had at launch, so a change "
            "to a class or a template, such as its AMI, tags or disks, shows no drift here; "
            "`dunnage snapshot` records that"
        )
    known = {node.name for node in cluster.nodes}
    if astray := sum(bool(pod.node) and pod.node not in known for pod in cluster.pods):
        yield f"no node is planned for {counted(astray, 'pod')} bound to Nodes not in the input"
