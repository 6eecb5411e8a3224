"""Renders a plan as the tables that `dunnage plan` prints."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rich.text import Text

from dunnage.model.bill import billed_claim, billed_launch, hourly_bill
from dunnage.model.catalog import Catalog
from dunnage.model.disks import Disk, Volume
from dunnage.model.ebs import HOURS_A_MONTH, gib_of
from dunnage.model.plan import Launch, Plan, Removal
from dunnage.model.pods import Pod
from dunnage.model.resources import CPU, MEMORY
from dunnage.model.situation import Situation
from dunnage_cli.narrow_table import INDENT, Row, indented, narrow_table, section
from dunnage_cli.plan_json import hourly_saving
from dunnage_cli.terminal import Cell, counted, plain
from dunnage_cli.wrapping import wrapped

_MOST_NAMED = 3
_LEAST_GUIDANCE_SAVING = 0.005  # dollars an hour; less would be shown as $0.00
# What a controller adds to its own name: an index, or hashes in Kubernetes' vowelless alphabet.
_SUFFIX = re.compile(r"(-[b-df-hj-np-tv-z2-9]{6,10})?-([b-df-hj-np-tv-z2-9]{5}|\d+)$")


def plan_lines(plan: Plan, situation: Situation, notes: Sequence[str] = ()) -> Iterator[Cell]:
    """Yields the lines that describe a plan. `notes` are shown after the plan's own."""
    added = [launch for launch in plan.launches if not launch.replaces]
    yield from _preamble(situation)
    yield from section(f"Launch {counted(len(added), 'node')}", "green", _launches(added))
    yield from section(
        f"Remove {counted(len(plan.removals), 'node')}", "yellow", _removals(plan, situation)
    )
    yield from section("Disks", "blue", _disks(plan.launches))
    if plan.placed:
        fit = f"Room already for {counted(len(plan.placed), 'pod')}"
        yield from section(fit, "cyan", indented(_workloads(placed.pod for placed in plan.placed)))
    yield from section(f"No node for {counted(len(plan.unplaced), 'pod')}", "red", _unplaced(plan))
    remarks = [written for note in (*plan.notes, *notes) for written in indented(note)]
    yield from section("Notes", "", remarks)
    yield ""
    yield from _totals(plan, added, situation)


def _preamble(situation: Situation) -> list[Text]:
    cluster = situation.cluster
    facts = (
        counted(len(cluster.pending), "pending pod"),
        counted(len(cluster.nodes), "node"),
        counted(len(situation.config.pools), "pool"),
    )
    return wrapped(f"{', '.join(facts)}; {catalog_summary(situation.catalog)}", "dim")


def catalog_summary(catalog: Catalog) -> str:
    """Returns a phrase that says where a catalog's prices are from."""
    if catalog.approximate:
        return "approximate built-in prices of us-east-1"
    return f"prices of {catalog.region}, {catalog.priced_at}"


def types_phrase(type_names: Iterable[str]) -> str:
    """Returns the commonest types with their counts, such as `3 x m5.large, 1 x c5.large`."""
    counts = Counter(type_names).most_common()
    listed = ", ".join(f"{count:,} x {name}" for name, count in counts[:_MOST_NAMED])
    others = sum(count for _, count in counts[_MOST_NAMED:])
    return (listed + (f" and {others:,} more" if others else "")) or "nothing"


def _launches(launches: Sequence[Launch]) -> Iterator[Text]:
    alike: dict[tuple[str, str, str, int], list[Launch]] = defaultdict(list)
    for launch in launches:
        kind, disk = launch.planned.instance_type, launch.planned.disk
        alike[launch.pool, kind.name, launch.capacity_type, disk.filesystem_gib].append(launch)
    rows = []
    for (pool, type_name, capacity_type, gib), group in sorted(alike.items()):
        cells = (
            pool,
            plain(f"{len(group)} x {type_name}", "bold"),
            capacity_type,
            f"{gib}Gi",
            _share(group, CPU),
            _share(group, MEMORY),
            f"{sum(launch.planned.hourly_cost for launch in group):.4f}",
        )
        pods = _workloads(pod for launch in group for pod in launch.pods)
        rows.append(Row(cells, f"{_zones(group)}: {pods or group[0].why}"))
    return narrow_table(("POOL", "NODES", "CAPACITY", ">DISK", ">CPU", ">MEM", ">$/HOUR"), rows)


def _zones(launches: Sequence[Launch]) -> str:
    """Returns the launches' zones in short form, such as `us-east-1a,b`."""
    first, *rest = sorted({launch.zone for launch in launches})
    return ",".join([first, *(zone.removeprefix(first[:-1]) for zone in rest)])


def _share(launches: Sequence[Launch], resource: str) -> str:
    """Returns the percentage of the nodes' allocatable resource that their pods request."""
    asked = sum(pod.shape.requests[resource] for launch in launches for pod in launch.pods)
    return f"{asked / max(1, sum(launch.planned.allocatable[resource] for launch in launches)):.0%}"


def _disks(launches: Sequence[Launch]) -> Iterator[Text]:
    reasons: dict[tuple[str, int, str], Counter[str]] = defaultdict(Counter)
    for launch in launches:
        disk = launch.planned.disk
        reasons[launch.pool, disk.filesystem_gib, _volumes(disk)][disk.why] += 1
    rows = []
    for (pool, gib, volumes), whys in sorted(reasons.items()):
        [(why, _)] = whys.most_common(1)
        rows.append(Row((pool, f"{gib}Gi", volumes), why if len(whys) == 1 else f"such as {why}"))
    return narrow_table(("POOL", ">DISK", "VOLUMES"), rows)


def _volumes(disk: Disk) -> str:
    alike = Counter(map(_volume, disk.volumes))
    return (
        " + ".join(name if count == 1 else f"{count} x {name}" for name, count in alike.items())
        or "image's"
    )


def _volume(volume: Volume) -> str:
    throughput = f" {volume.throughput} MiB/s" if volume.throughput else ""
    iops = f" {volume.iops} IOPS" if volume.iops else ""
    return f"{gib_of(volume)}Gi {volume.type}{throughput}{iops}"


def _removals(plan: Plan, situation: Situation) -> Iterator[Text]:
    type_of = {claim.id: claim.instance_type for claim in situation.claims}
    rows = []
    for removals, launches in _commands(plan):
        saving = hourly_saving(Plan(launches=tuple(launches), removals=tuple(removals)))
        kinds = [launch.planned.instance_type.name for launch in launches]
        instead, why = types_phrase(kinds), removals[0].message
        if len(set(kinds)) > 1:
            instead, why = counted(len(kinds), "node"), f"{why}: {instead}"
        for removal in removals:
            outcome = (instead, _monthly(saving)) if removal is removals[0] else ("(the same)", "")
            cells = (removal.node, type_of.get(removal.claim, ""), removal.reason, *outcome)
            rows.append(Row(cells, why if removal is removals[-1] else ""))
    return narrow_table(("NODE", "TYPE", "REASON", "REPLACED BY", ">SAVES/MONTH"), rows)


def _commands(plan: Plan) -> list[tuple[list[Removal], list[Launch]]]:
    """Returns each group of nodes that go together, with the launches that replace them."""
    launches: dict[str, list[Launch]] = defaultdict(list)
    first_of: dict[str, str] = {}
    for launch in plan.launches:
        if launch.replaces:
            first = first_of.get(launch.replaces[0], launch.replaces[0])
            first_of |= dict.fromkeys(launch.replaces, first)
            launches[first].append(launch)
    removals: dict[str, list[Removal]] = defaultdict(list)
    for removal in plan.removals:
        removals[first_of.get(removal.node, removal.node)].append(removal)
    return [(together, launches[first]) for first, together in removals.items()]


def _unplaced(plan: Plan) -> Iterator[Text]:
    alike: dict[tuple[str, str], list[Pod]] = defaultdict(list)
    for unplaced in plan.unplaced:
        alike[unplaced.cause, unplaced.message].append(unplaced.pod)
    for (cause, message), pods in alike.items():
        first, *rest = indented(f"{cause}: {_workloads(pods)}")
        first.stylize("bold", 0, len(INDENT + cause))
        yield from (first, *rest, *wrapped(message, first=2 * INDENT, rest=2 * INDENT))


def _workloads(pods: Iterable[Pod]) -> str:
    """Returns the pods grouped by controller, such as `shop/web (12), shop/db-0`."""
    groups: dict[str, list[str]] = defaultdict(list)
    for pod in pods:
        groups[_SUFFIX.sub("", pod.key)].append(pod.key)
    largest = sorted(groups.items(), key=lambda group: (-len(group[1]), group[0]))
    names = [
        f"{name} ({len(keys)})" if len(keys) > 1 else keys[0]
        for name, keys in largest[:_MOST_NAMED]
    ]
    others = sum(len(keys) for _, keys in largest[_MOST_NAMED:])
    return ", ".join(names) + (f" and {others:,} more" if others else "")


def _totals(plan: Plan, added: Sequence[Launch], situation: Situation) -> Iterator[Cell]:
    if not (plan.launches or plan.removals):
        yield plain("Nothing to launch or remove.", "bold")
    if added:
        cost = sum(launch.planned.hourly_cost for launch in added)
        total = f"${cost:,.4f} an hour, {_monthly(cost)} a month"
        yield from _with_emphasis(f"New nodes cost {total}.", total)
        if plan.lower_bound:
            yield f"The lower bound is ${plan.lower_bound:,.4f} an hour."
        if plan.guidance_saving >= _LEAST_GUIDANCE_SAVING:
            less = f"about ${plan.guidance_saving:,.2f} an hour less"
            yield from wrapped(f"With `placement: Guided` these pods should cost {less}.")
    if situation.config.has_own_prices and (plan.launches or plan.removals):
        yield from wrapped(_own_bill(plan, situation))
    if plan.removals:
        saving, now = hourly_saving(plan), sum(claim.hourly_cost for claim in situation.claims)
        amount = f"{_monthly(abs(saving))} a month"
        outcome = f"Removals {'save' if saving >= 0 else 'add'} {amount}"
        yield from _with_emphasis(f"{outcome}; the pools' nodes now cost {_monthly(now)}.", amount)
        config = situation.config
        if config.settings.node_cost or any(pool.node_cost for pool in config.pools.values()):
            yield "Monthly figures leave out nodeCost, which the decisions take into account."


def _own_bill(plan: Plan, situation: Situation) -> str:
    """Returns a sentence on the bill before and after the plan, at the cluster's own prices."""
    config, catalog = situation.config, situation.catalog
    running = {claim.id: billed_claim(config, catalog, claim) for claim in situation.claims}
    removed = {removal.claim for removal in plan.removals}
    planned = [node for claim, node in running.items() if claim not in removed]
    planned += (billed_launch(config, catalog, launch) for launch in plan.launches)
    before, after = (
        hourly_bill(config, catalog, n).hourly_cost for n in (running.values(), planned)
    )
    return (
        "The plan shows list prices. With commitments and overlays, the bill goes from "
        f"${before:,.2f} to ${after:,.2f} an hour."
    )


def _with_emphasis(sentence: str, phrase: str) -> list[Text]:
    lines = wrapped(sentence)
    lines[0].highlight_words([phrase], "bold")
    return lines


def _monthly(hourly: float) -> str:
    return f"{'-' if hourly < 0 else ''}${abs(hourly) * HOURS_A_MONTH:,.2f}"
