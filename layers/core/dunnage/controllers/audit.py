"""Compares the ledger's rows, its counters and EC2, and says how to repair each difference."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

from dunnage.aws.errors import AwsError
from dunnage.aws.instances import Instances
from dunnage.controllers.damaged_rows import damaged_rows
from dunnage.controllers.instance_listing import LAG
from dunnage.controllers.lifecycle.adoption import claim_for, orphans
from dunnage.ledger.catalogs import Catalogs
from dunnage.ledger.charges import implied_charges, with_variant_charges
from dunnage.ledger.counters import Counter, Counters, name_of, shown
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.nodes import Nodes
from dunnage.ledger.table import Table
from dunnage.model.caps import Cap, Charges, summed
from dunnage.model.catalog import Catalog
from dunnage.model.claims import Claim
from dunnage.model.instances import Instance

_NO_CATALOG = Catalog("", "", {}, {}, {})
_WITHHELD = "none until EC2 can list every zone"


@dataclass(frozen=True, slots=True)
class Finding:
    """One way in which the ledger is wrong, or cannot be checked."""

    subject: str
    problem: str
    remedy: str  # what `rebuild`, or else the reconciler, does about it
    # Raises ConflictError if the ledger has changed since. None where a rebuild cannot help.
    repair: Callable[[], object] | None = field(default=None, compare=False)
    is_unlisted_zone: bool = False  # the subject is a zone, whose instances are not known


def check(
    table: Table, instances: Instances, now: datetime, wait: Callable[[], None] = lambda: None
) -> list[Finding]:
    """Returns what is wrong with the ledger, and changes nothing.

    It takes no lease, so a transaction under way can look like a fault. It therefore reports only
    subjects that are also at fault in a second reading, made after `wait`.
    """
    catalog = Catalogs(table).load()
    subjects = {finding.subject for finding in Audit(table, instances, catalog, now).findings()}
    if not subjects:
        return []
    wait()
    second = Audit(table, instances, catalog, now).findings()
    return [finding for finding in second if finding.subject in subjects]


class Audit:
    """One reading of the table and of EC2, which is no snapshot, and what is wrong in it."""

    def __init__(
        self, table: Table, instances: Instances, catalog: Catalog | None, now: datetime
    ) -> None:
        self._table = table
        self._instances = instances
        self._catalog = catalog or _NO_CATALOG
        self._now = now
        self._ledger, self._nodes = Ledger(table), Nodes(table)
        self._bindings = self._nodes.bindings()
        self._implied = implied_charges(self._ledger, self._catalog.types)
        zones = {*self._catalog.zones, *(claim.zone for claim in self._ledger.claims.values())}
        self._listing, self._unlisted = _list_every_zone(instances, zones - {""})

    def findings(self) -> list[Finding]:
        """Returns every finding, in the order of repair."""
        return [finding for stage in self.stages() for finding in stage]

    def stages(self) -> list[list[Finding]]:
        """Returns the findings in groups. A group's repairs hold only if earlier groups have none.

        Whatever runs is thus counted before anything is freed or recounted.
        """
        checks = (
            self._unreadable_rows(),
            self._unlisted_zones(),
            self._wrong_bindings(),
            self._instances_without_rows(),
            self._rows_against_ec2(),
            self._wrong_charges(),
            self._lost_launches(),
            self._wrong_counters(),
        )
        return [list(findings) for findings in checks]

    def _unreadable_rows(self) -> Iterator[Finding]:
        rows = damaged_rows(self._table, self._ledger, self._listing, self._catalog, self._now)
        for row, remedy, repair in rows:
            problem = f"`{row.attribute}` {row.problem}"
            yield Finding(f"{row.kind} row {row.id}", problem, remedy, repair)

    def _unlisted_zones(self) -> Iterator[Finding]:
        for zone, error in self._unlisted.items():
            problem = f"cannot be listed, so it may hold instances that have no row: {error}"
            yield Finding(zone, problem, "try again when EC2 answers", is_unlisted_zone=True)

    def _wrong_bindings(self) -> Iterator[Finding]:
        ledger, nodes, bindings = self._ledger, self._nodes, self._bindings
        misdirected = set()
        for instance_id, claim_id in bindings.items():
            claim = ledger.claims.get(claim_id)
            if claim is None and claim_id not in ledger.set_aside:
                unbind = partial(nodes.unbind, instance_id, claim_id)
                finding = Finding(
                    instance_id, f"is bound to lost row {claim_id}", "unbind it", unbind
                )
                yield finding if instance_id in self._listing else self._freeing(finding)
            elif claim and claim.instance_id and bindings.get(claim.instance_id) != claim_id:
                misdirected.add(claim_id)
                problem = f"names {claim.instance_id}, but {instance_id} is bound to it"
                restore = partial(ledger.save, replace(claim, instance_id=instance_id))
                yield Finding(claim_id, problem, f"name {instance_id}", restore)
        for claim in ledger.claims.values():
            if claim.instance_id is None or claim.id in misdirected:
                continue
            holder = bindings.get(claim.instance_id)
            if holder is None:
                problem = f"is not bound to its instance {claim.instance_id}"
                yield Finding(claim.id, problem, "bind it", partial(nodes.rebind, claim))
            elif holder != claim.id and holder in ledger.claims:
                problem = f"shares {claim.instance_id} with row {holder}"
                yield Finding(claim.id, problem, "both slots are freed when the instance ends")

    def _instances_without_rows(self) -> Iterator[Finding]:
        for instance in orphans(self._ledger, self._listing):
            problem = f"is {instance.state} with our tags and has no row"
            adopt = partial(self._adopt, instance)
            yield Finding(instance.id, problem, "make a row from its tags", adopt)

    def _adopt(self, instance: Instance) -> None:
        address = self._instances.address_of(instance.id)
        self._ledger.adopt(claim_for(instance, self._catalog, address, self._now))

    def _rows_against_ec2(self) -> Iterator[Finding]:
        for claim in self._ledger.claims.values():
            if claim.instance_id is None or claim.zone in self._unlisted:
                continue
            if instance := self._listing.get(claim.instance_id):
                yield from self._wrong_facts(claim, instance)
            elif self._now > (claim.launched_at or claim.created_at) + LAG:
                problem = f"holds a slot for {claim.instance_id}, which EC2 does not list"
                yield Finding(claim.id, problem, "the reconciler frees it within minutes")

    def _wrong_facts(self, claim: Claim, instance: Instance) -> Iterator[Finding]:
        true = replace(
            claim,
            pool=claim.pool or claim_for(instance, self._catalog, None, self._now).pool,
            instance_type=instance.instance_type,
            zone=instance.zone,
            subnet=instance.subnet or claim.subnet,
        )
        differences = [
            f"has {name} {getattr(claim, name)!r}, but EC2 says {getattr(true, name)!r}"
            for name in ("pool", "instance_type", "zone", "subnet")
            if getattr(claim, name) != getattr(true, name)
        ]
        if differences:
            correct = partial(self._ledger.save, true)
            yield Finding(claim.id, "; ".join(differences), "take EC2's", correct)

    def _wrong_charges(self) -> Iterator[Finding]:
        ledger, remedy = self._ledger, "charge it by its facts"
        for order_id, by_type in self._implied.variants.items():
            order = ledger.orders[order_id]
            for name, variant in order.variants.items():
                if problem := _differences(variant.charges, by_type[name]):
                    revise = partial(ledger.revise, order, with_variant_charges(order, by_type))
                    yield Finding(f"launch {order_id}", f"as {name} {problem}", remedy, revise)
                    break
        for claim_id, charges in self._implied.claims.items():
            claim = ledger.claims[claim_id]
            if problem := _differences(claim.charges, charges):
                save = partial(ledger.save, replace(claim, charges=charges))
                yield Finding(claim_id, problem, remedy, save)

    def _lost_launches(self) -> Iterator[Finding]:
        for claim in self._ledger.unordered():
            drop = partial(self._ledger.drop, claim)
            yield self._freeing(
                Finding(claim.id, "holds a slot for a lost launch", "free it", drop)
            )

    def _wrong_counters(self) -> Iterator[Finding]:
        ledger = self._ledger
        set_aside = [claim.charges for claim in ledger.set_aside.values()]
        charged = summed([*self._implied.claims.values(), *set_aside])
        for cap, damaged in ledger.damaged_counters.items():
            row = next(row for row in ledger.unreadable if row.id == name_of(cap))
            write = partial(self._table.write, damaged.replacing(cap, charged.get(cap, 0)))
            problem = f"`{row.attribute}` {row.problem}"
            # What it counted is not known, so a recount may lower it.
            yield self._freeing(Finding(f"counter row {row.id}", problem, "recount it", write))
        for cap in dict.fromkeys((*ledger.counters, *charged)):
            counter, amount = ledger.counters.get(cap, Counter()), charged.get(cap, 0)
            # A damaged row whose charges are unknown accounts for a counter that seems too high.
            is_explained = not all(set_aside) and amount < counter.used
            if cap in ledger.damaged_counters or amount == counter.used or is_explained:
                continue
            problem = (
                f"counts {_figure(cap, counter.used)}, but rows add up to {_figure(cap, amount)}"
            )
            correct = partial(Counters(self._table).correct, cap, counter, amount)
            finding = Finding(name_of(cap), problem, "recount it", correct)
            yield self._freeing(finding) if amount < counter.used else finding

    def _freeing(self, finding: Finding) -> Finding:
        """Withholds a repair that frees or uncounts something, unless every zone was listed."""
        return replace(finding, remedy=_WITHHELD, repair=None) if self._unlisted else finding


def _list_every_zone(
    instances: Instances, zones: set[str]
) -> tuple[dict[str, Instance], Mapping[str, AwsError]]:
    """Returns the cluster's instances, and the error for each zone that could not be listed.

    The list by tag may leave an impaired zone out in silence. A list of one zone is true or fails.
    Raises AwsError if no list at all succeeds.
    """
    listing: dict[str, Instance] = {}
    errors = {}
    for zone in sorted(zones):
        try:
            listing |= instances.list_zone(zone)
        except AwsError as error:
            errors[zone] = error
    # The list by tag adds any zone that neither the catalog nor a row names.
    try:
        listing = instances.list() | listing
    except AwsError:
        if len(errors) == len(zones):
            raise
    return listing, errors


def _differences(stored: Charges, implied: Charges) -> str:
    """Returns a phrase about the first charge that is not as implied, or "" if all are."""
    wrong = [cap for cap in {**implied, **stored} if stored.get(cap, 0) != implied.get(cap, 0)]
    if not wrong:
        return ""
    cap, others = wrong[0], f" (and {len(wrong) - 1} more)" if wrong[1:] else ""
    has, due = _figure(cap, stored.get(cap, 0)), _figure(cap, implied.get(cap, 0))
    return f"is charged {has} on `{name_of(cap)}`, but its facts come to {due}{others}"


def _figure(cap: Cap, amount: int) -> str:
    return f"{shown(cap, amount):f}"
