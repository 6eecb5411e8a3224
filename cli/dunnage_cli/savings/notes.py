"""Says which prices a savings report used, and what it had to assume or leave out."""

from collections import Counter
from collections.abc import Iterator

from dunnage.config.builtin_catalog import SPOT_SHARE
from dunnage.model.claims import Reason, State
from dunnage.model.situation import Situation
from dunnage_cli.feedback import named
from dunnage_cli.savings.comparable_types import USUAL_VCPUS
from dunnage_cli.savings.costs import is_priced
from dunnage_cli.savings.outlook import Outlook
from dunnage_cli.terminal import counted


def prices_of(situation: Situation) -> str:
    """Returns a sentence on where the prices are from."""
    catalog, config = situation.catalog, situation.config
    source = f"the list prices of {catalog.region} on {catalog.priced_at}"
    if catalog.approximate:
        source = (
            f"the approximate built-in prices of us-east-1 in {catalog.priced_at}, "
            f"with spot taken as {SPOT_SHARE:.0%} of on-demand"
        )
    adjustments = [
        counted(count, noun)
        for count, noun in (
            (len(config.settings.commitments), "commitment"),
            (sum(bool(overlay.price) for overlay in config.overlays.values()), "price overlay"),
        )
        if count
    ]
    has_node_cost = config.settings.node_cost or any(p.node_cost for p in config.pools.values())
    adjustments += ["nodeCost"] if has_node_cost else []
    applied = f"They include {', '.join(adjustments)}" if adjustments else "No discount is applied"
    return f"Costs are of instances and their disks, at {source}. {applied}."


def notes_on(outlook: Outlook) -> list[str]:
    """Returns a note for each thing that a reader needs in order to trust the figures."""
    return [*_of_prices(outlook), *_of_groups(outlook), *_of_demand(outlook), *_of_run(outlook)]


def _of_prices(outlook: Outlook) -> Iterator[str]:
    catalog = outlook.start.catalog
    if unpriced := [claim for claim in outlook.now.claims if not is_priced(claim)]:
        types = named(sorted({claim.instance_type or "no type label" for claim in unpriced}))
        yield (
            f"there is no price for {counted(len(unpriced), 'node')} ({types}): the real cost is "
            "higher, now and in the steady state, and no pod is moved to or from such a node"
        )
    if catalog.approximate and catalog.region != "us-east-1":
        yield (
            f"the nodes are in {catalog.region}, whose prices differ; "
            "`dunnage snapshot --no-stack FOLDER` saves them with the cluster"
        )
    if not any(offering.spot for offering in catalog.offerings.values()):
        yield "the catalog has no spot prices, so no spot node is planned or priced"
    if fargate := sum(node.is_fargate for node in outlook.start.cluster.nodes):
        yield f"the figures leave out {counted(fargate, 'Fargate node')}"


def _of_groups(outlook: Outlook) -> Iterator[str]:
    if not (names := named([group.pool.name for group in outlook.groups_handed_over])):
        return
    if outlook.start.config.pools:
        yield f"no pool has a node yet, so the pools are taken to replace {names}"
    else:
        yield (
            f"the input has no NodePool, so one is assumed for each of {names}: it has the nodes' "
            "labels, taints, zones, architecture and capacity type, and may also buy recent c, m "
            f"and r types of up to {USUAL_VCPUS} vCPUs or the largest size in use"
        )


def _of_demand(outlook: Outlook) -> Iterator[str]:
    cluster, unplaced = outlook.start.cluster, outlook.run.unplaced
    if served := len({pod.key for pod in cluster.pending} - {one.pod.key for one in unplaced}):
        yield f"the steady state also runs {counted(served, 'pod')} that {_are(served)} pending now"
    for message, pods in Counter(one.message for one in unplaced).most_common(3):
        yield f"the steady state has no node for {counted(pods, 'pod')}: {message}"
    if outlook.now.claims and not any(pod.node for pod in cluster.pods):
        yield "the input has Nodes but no pod on any of them, so they all count as empty"
    if cluster.placeholders:
        yield f"the steady state keeps room for {counted(len(cluster.placeholders), 'buffer pod')}"


def _of_run(outlook: Outlook) -> Iterator[str]:
    reasons = Counter(outlook.removed.values())
    if drifted := reasons[Reason.DRIFTED]:
        yield f"{counted(drifted, 'node')} {_are(drifted)} replaced as drifted, whatever that costs"
    if changing := sum(claim.state is not State.READY for claim in outlook.now.claims):
        yield f"{counted(changing, 'node')} {_are(changing)} starting or leaving, and not kept"
    pauses = outlook.start.pauses
    if pauses.launches or pauses.removals:
        yield "the stack is paused, and the steady state is that after `dunnage resume`"
    if not outlook.run.is_finished:
        yield (
            "to save time at this size, nodes were moved in large groups and not each tried alone; "
            "the real cost and evictions may differ somewhat"
        )


def _are(count: int) -> str:
    return "is" if count == 1 else "are"
