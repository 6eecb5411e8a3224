"""Lists the cluster's instances, allowing for a zone that EC2 cannot list or leaves out.

While a zone is impaired, DescribeInstances by tag may fail or may omit that zone in silence. Asked
by zone or by id, EC2 is assumed to answer truly or to fail.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from dunnage.aws.errors import AwsError
from dunnage.controllers.report import PassReport
from dunnage.controllers.runtime import Runtime
from dunnage.ledger.ledger import Ledger
from dunnage.model.claims import Claim, Notice, State
from dunnage.model.instances import Instance
from dunnage.model.labels import NODE_CLASS, TAG_CLUSTER, ZONE
from dunnage.model.nodes import Node
from dunnage.model.pods import FOREVER

# How long DescribeInstances may take to show a new instance.
LAG = timedelta(minutes=5)
# For this long, a zone whose instances have all vanished unannounced is not believed to be empty.
_EMPTY_ZONE_DOUBTED_FOR = timedelta(hours=2)
# A call that times out takes a minute with its retries, and urgent drains still need their turn.
_TO_ASK_A_ZONE = timedelta(minutes=2)


@dataclass
class InstanceListing:
    """The instances that EC2 has listed, and the zones in which there may be others."""

    instances: dict[str, Instance] = field(default_factory=dict)  # by id
    doubted_zones: dict[str, str] = field(default_factory=dict)  # zone: why


@dataclass
class CompleteListing:
    """A review's list of all instances, which is minutes old by the time that a pass uses it."""

    instances: dict[str, Instance]
    doubted_zones: dict[str, str]
    listed_at: datetime


def list_in_flux(
    runtime: Runtime,
    report: PassReport,
    ledger: Ledger,
    nodes: Iterable[Node],
    earlier: CompleteListing | None,
) -> dict[str, Instance]:
    """Returns the instances that a pass may have to act on, on top of an earlier listing.

    Those are the ones that are ending, that await an address, or that have a Node of ours and no
    row. An instance that was listed earlier and has no row is asked for again, since it may
    have ended and had its slot freed meanwhile.
    """
    instances = dict(earlier.instances) if earlier else {}
    ids_by_zone = defaultdict(list)
    for claim in ledger.claims.values():
        is_ending = claim.state is State.TERMINATING or claim.notice is Notice.STOPPING
        if claim.instance_id and (is_ending or (claim.address and not claim.has_address)):
            ids_by_zone[claim.zone].append(claim.instance_id)
    known = ledger.instance_ids
    for node in nodes:
        if node.instance_id and node.instance_id not in known and NODE_CLASS in node.labels:
            ids_by_zone[node.labels.get(ZONE, "")].append(node.instance_id)
    for key in sorted(instances.keys() - known):
        if not instances[key].has_ended:
            ids_by_zone[instances.pop(key).zone].append(key)
    # A zone that is known to fail would hold up every pass for as long as its call takes.
    doubted = earlier.doubted_zones if earlier else report.status.doubted_zones
    for zone in sorted(ids_by_zone.keys() - doubted.keys()):
        with report.trying(f"look up instances in {zone}"):
            found = runtime.instances.list_ids(ids_by_zone[zone])
            instances |= {key: found[key] for key in found if TAG_CLUSTER in found[key].tags}
    return instances


def list_instances(
    runtime: Runtime, report: PassReport, claims: Collection[Claim]
) -> InstanceListing | None:
    """Lists the instances by tag, or else zone by zone. Returns None if no list succeeds."""
    with report.trying("list instances"):
        try:
            return InstanceListing(runtime.instances.list())
        except AwsError as error:
            zones = {claim.zone for claim in claims if claim.zone}.union(runtime.catalog.zones)
            was_impaired = report.status.impaired_zones
            listing = _by_zone(runtime, sorted(zones, key=lambda z: (z in was_impaired, z)))
            if listing.doubted_zones.keys() == zones:
                raise
            report.telemetry.warn("Listed instances zone by zone", error=str(error))
            return listing
    return None


def look_for_missing(
    runtime: Runtime, listing: InstanceListing, claims: Iterable[Claim], ready: Collection[str]
) -> None:
    """Asks by id for the instances that the listing lacks, and doubts a zone that it left out.

    `ready` holds the ids of the instances whose Nodes are Ready.
    """
    now, missing = runtime.clock.now(), defaultdict(list)
    for claim in claims:
        is_due = now > (claim.launched_at or claim.created_at) + LAG
        if claim.instance_id and claim.instance_id not in listing.instances and is_due:
            missing[claim.zone].append(claim)
    for zone in sorted(missing.keys() - listing.doubted_zones.keys()):
        try:
            why = _ask_again(runtime, listing, zone, missing[zone], ready)
        except AwsError as error:
            why = f"EC2 cannot list its instances ({error})"
        if why:
            listing.doubted_zones[zone] = why


def _by_zone(runtime: Runtime, zones: Sequence[str]) -> InstanceListing:
    listing = InstanceListing()
    for zone in zones:
        runtime.check_time()
        if not runtime.has_time(_TO_ASK_A_ZONE):
            listing.doubted_zones[zone] = "there was no time to list its instances"
            continue
        try:
            listing.instances |= runtime.instances.list_zone(zone)
        except AwsError as error:
            listing.doubted_zones[zone] = f"EC2 cannot list its instances ({error})"
    return listing


def _ask_again(
    runtime: Runtime,
    listing: InstanceListing,
    zone: str,
    missing: Sequence[Claim],
    ready: Collection[str],
) -> str:
    """Adds what EC2 shows of a zone when asked by id. Returns any cause to doubt the zone."""
    runtime.check_time()
    by_id = runtime.instances.list_ids([str(claim.instance_id) for claim in missing])
    omitted = {key: instance for key, instance in by_id.items() if TAG_CLUSTER in instance.tags}
    if omitted:
        listing.instances |= omitted
        listing.instances |= runtime.instances.list_zone(zone)
        return "EC2 leaves its instances out of the cluster's list"
    unknown = [claim for claim in missing if claim.instance_id not in by_id]
    if any(claim.instance_id in ready for claim in unknown):
        return "EC2 does not list instances whose Nodes are Ready"
    now = runtime.clock.now()
    unannounced = [
        claim
        for claim in unknown
        if _vanished_unannounced(claim)
        and now < (claim.missing_since or now) + _EMPTY_ZONE_DOUBTED_FOR
    ]
    if len(unannounced) > 1 and all(other.zone != zone for other in listing.instances.values()):
        return f"{len(unannounced)} instances, all that it had, have vanished from EC2's lists"
    return ""


def _vanished_unannounced(claim: Claim) -> bool:
    """Whether an instance went missing with no word from EC2, and before we meant to end it."""
    if claim.leaving is None:
        return claim.notice is None
    return claim.notice is None and (claim.missing_since or FOREVER) < claim.leaving.since
