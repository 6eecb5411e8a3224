"""Compares the ledger's rows and counters with each other and with EC2."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

from dunnage.controllers.lifecycle.adoption import claim_for, orphans
from dunnage.controllers.lifecycle.instance_sync import LAG
from dunnage.controllers.runtime import Runtime
from dunnage.ledger.counters import Counter, Counters, name_of, shown
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.nodes import Nodes
from dunnage.model.instances import Instance


@dataclass(frozen=True, slots=True)
class Finding:
    subject: str
    problem: str
    remedy: str
    # Raises ConflictError if the ledger has moved on. None where a rebuild cannot help.
    repair: Callable[[], None] | None = field(default=None, compare=False)


def audit(runtime: Runtime) -> list[Finding]:
    """In the order of repair. What is read is no snapshot, so a busy ledger can seem to be off."""
    book, nodes = Ledger(runtime.table), Nodes(runtime.table)
    bindings, listing = nodes.bindings(), runtime.instances.list()
    return [
        *_counters(runtime, book),
        *_bindings(book, nodes, bindings),
        *_instances(runtime, book, listing),
        *(
            Finding(claim.id, "holds a slot for a lost launch", "free it", book.drop_unordered)
            for claim in book.unordered()
        ),
    ]


def _counters(runtime: Runtime, book: Ledger) -> Iterator[Finding]:
    for cap, charged in book.miscounted().items():
        counter = book.counters.get(cap, Counter())
        yield Finding(
            name_of(cap),
            f"counts {shown(cap, counter.used):f}, but rows add up to {shown(cap, charged):f}",
            "recount it",
            partial(Counters(runtime.table).correct, cap, counter, charged),
        )


def _bindings(book: Ledger, nodes: Nodes, bindings: Mapping[str, str]) -> Iterator[Finding]:
    for instance_id, claim_id in bindings.items():
        if claim_id not in book.claims:
            unbind = partial(nodes.unbind, instance_id, claim_id)
            yield Finding(instance_id, f"is bound to lost row {claim_id}", "unbind it", unbind)
    for claim in book.claims.values():
        if claim.instance_id is None:
            continue
        holder = bindings.get(claim.instance_id)
        if holder is None:
            problem = f"is not bound to its instance {claim.instance_id}"
            yield Finding(claim.id, problem, "bind it", partial(nodes.rebind, claim))
        elif holder != claim.id and holder in book.claims:
            problem = f"shares {claim.instance_id} with row {holder}"
            yield Finding(claim.id, problem, "both slots are freed when the instance ends")


def _instances(
    runtime: Runtime, book: Ledger, listing: Mapping[str, Instance]
) -> Iterator[Finding]:
    now = runtime.clock.now()

    def adopt(instance: Instance) -> None:
        address = runtime.instances.address_of(instance.id)
        book.adopt(claim_for(instance, runtime.catalog, address, now))

    for instance in orphans(book, listing):
        problem = f"is {instance.state} with our tags and has no row"
        yield Finding(instance.id, problem, "make a row from its tags", partial(adopt, instance))
    for claim in book.claims.values():
        is_overdue = now > (claim.launched_at or claim.created_at) + LAG
        if claim.instance_id and claim.instance_id not in listing and is_overdue:
            problem = f"holds a slot for {claim.instance_id}, which EC2 does not list"
            yield Finding(claim.id, problem, "the reconciler frees it within minutes")
