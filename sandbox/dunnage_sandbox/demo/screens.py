"""Renders what the demo shows. Instances are read from EC2, and reasons from the ledger."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dunnage.kube.reader import Reader
from dunnage.ledger import counters
from dunnage.ledger.catalogs import Catalogs
from dunnage.ledger.nodes import Nodes
from dunnage.model.caps import Cap
from dunnage.model.claims import Claim
from dunnage.model.configuration import Config
from dunnage.model.labels import TAG_POOL
from dunnage.planning.removal.planner import why_kept
from dunnage_cli.narrow_table import Row, indented, narrow_table
from dunnage_cli.offline import offline_situation
from dunnage_cli.terminal import Cell, counted
from dunnage_cli.wrapping import labelled
from dunnage_sandbox.account.machines import Machine
from dunnage_sandbox.cluster.reading import is_daemon, node_of
from dunnage_sandbox.world import World

_MOST_ROWS = 12
_MOST_REASONS = 5
_TIME_WIDTH = 10


def heading(world: World, text: str) -> Iterator[Cell]:
    """Yields a heading with the simulated time."""
    yield ""
    for written in labelled(f"{world.clock.now():%H:%M:%S}", text, _TIME_WIDTH, "cyan"):
        written.stylize("bold", _TIME_WIDTH)
        yield written


def launches(world: World, machines: Sequence[Machine]) -> Iterator[Cell]:
    """Yields a table of launched instances, with their cost and why each was bought."""
    claims = claims_by_instance(world)
    rows = [
        Row(
            (
                machine.tags[TAG_POOL],
                machine.instance_type,
                machine.capacity_type,
                machine.zone,
                _disks(machine),
                f"{claims[machine.id].hourly_cost:.3f}",
            ),
            claims[machine.id].why,
        )
        for machine in machines
    ]
    yield from _table(("POOL", "LAUNCHED", "BOUGHT AS", "ZONE", ">EBS", ">$/H"), rows)


def removals(world: World, machines: Sequence[Machine]) -> Iterator[Cell]:
    """Yields a table of terminated instances, with why each was removed."""
    claims = claims_by_instance(world)
    rows = [
        Row((machine.tags[TAG_POOL], machine.instance_type, leaving.reason), leaving.message)
        for machine in machines
        if (leaving := claims[machine.id].leaving)
    ]
    yield from _table(("POOL", "REMOVED", "REASON"), rows)


def status(world: World) -> Iterator[Cell]:
    """Yields the counts of pods and instances, and the warnings on pending pods."""
    pods = [pod for pod in world.cluster.pods if not is_daemon(pod)]
    pending = {pod["metadata"]["uid"] for pod in pods if not node_of(pod)}
    cost = sum(claim.hourly_cost for claim in Nodes(world.table).live())
    yield from indented(
        f"By {world.clock.now():%H:%M:%S}: {counted(len(pods) - len(pending), 'pod')} placed,"
        f" {len(pending):,} pending; {counted(len(world.ec2.live()), 'instance')}"
        f" at ${cost:.2f} an hour",
        "green",
    )
    latest = {
        event["involvedObject"]["uid"]: f"{event['reason']}: {event['message']}"
        for event in world.cluster.events
        if event["type"] == "Warning" and event["involvedObject"]["uid"] in pending
    }
    for warning, count in Counter(latest.values()).most_common(_MOST_REASONS):
        yield from indented(f"Event on {counted(count, 'pod')}: {warning}", "yellow")
    for failure in sorted(set(world.kubelets.failures.values())):
        yield from indented(f"The stand-in kubelet cannot join: {failure}", "yellow")


def ledger(world: World) -> Iterator[Cell]:
    """Yields tables of the ledger's node rows, and of its counters that have limits."""
    nodes = [
        Row(
            (claim.id, claim.state, claim.instance_type, str(claim.disk_gib)),
            ", ".join(filter(None, (claim.instance_id, claim.node))),
        )
        for claim in Nodes(world.table).live()
    ]
    yield from _table(("NODE ROW", "STATE", "TYPE", ">DISK GIB"), nodes)
    limited = [
        Row((row["id"], f"{row.get('used', 0):f}", f"{row['limit']:f}"))
        for row in world.table.rows(counters.KIND)
        if "limit" in row and not counters.cap_named(row["id"]).address
    ]
    if nodes and limited:
        yield ""
    yield from _table(("COUNTER ROW", ">USED", ">LIMIT"), limited)


def remaining_nodes(world: World, config: Config) -> Iterator[Cell]:
    """Yields why nodes remain, for one node of each pool."""
    claims, catalog = tuple(Nodes(world.table).live()), Catalogs(world.table).load()
    if not claims or catalog is None:
        return
    reader = Reader(world.cluster.api)
    situation = offline_situation(
        config, reader.cluster(reader.nodes()), catalog, world.clock.now()
    )
    quiet = {claim.node: claim.quiet_since for claim in claims}
    timed = tuple(replace(claim, quiet_since=quiet.get(claim.node)) for claim in situation.claims)
    situation = replace(situation, claims=timed)
    for pool, count in Counter(claim.pool for claim in claims).items():
        node = next(claim.node or "" for claim in claims if claim.pool == pool)
        why = why_kept(situation, node) or "its turn to go has not come yet"
        yield from indented(f"Pool {pool} still has {counted(count, 'node')}: {why}", "yellow")


def peaks(most: Counter[Cap], limits: dict[Cap, int]) -> Iterator[Cell]:
    """Yields the most instances that EC2 held under each cap, beside its limit."""
    for cap, limit in limits.items():
        yield from indented(
            f"EC2 never held more than {most[cap]} for {cap.scope}, whose cap is {limit}."
        )


def claims_by_instance(world: World) -> dict[str | None, Claim]:
    """Returns the claims of running and ended instances."""
    nodes = Nodes(world.table)
    return {claim.instance_id: claim for claim in (*nodes.gone(), *nodes.live())}


def _disks(machine: Machine) -> str:
    volumes = machine.template.get("BlockDeviceMappings", ())
    return "+".join(str(volume["Ebs"].get("VolumeSize", "?")) for volume in volumes) + "Gi"


def _table(headings: Sequence[str], rows: Sequence[Row]) -> Iterator[Cell]:
    yield from narrow_table(headings, rows[:_MOST_ROWS])
    if len(rows) > _MOST_ROWS:
        yield f"  and {len(rows) - _MOST_ROWS:,} more"
