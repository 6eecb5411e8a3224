"""Records in a snapshot what each node was launched with, so that a plan from it can see drift.

A record is an annotation on the saved Node. It holds digests and ids, and no user data.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import msgspec

from dunnage.config.digests import digest
from dunnage.config.faults import Fault, InvalidConfig
from dunnage.config.loader import load_config
from dunnage.config.parsing import dig
from dunnage.model.claims import Claim
from dunnage.model.node_classes import NodeClass, SelectorTerm
from dunnage.model.situation import Situation
from dunnage.model.supply import ClassSupply
from dunnage_cli.inputs.files import Found
from dunnage_cli.terminal import counted
from dunnage_cli.versions.documents import subject_of

ANNOTATION = "dunnage/launched-with"
_IMAGE, _SUBNET, _GROUPS = "amiSelectorTerms", "subnetSelectorTerms", "securityGroupSelectorTerms"
_OUTDATED = "outdated"  # no class has this digest

Document = Mapping[str, Any]


class Selection(msgspec.Struct, frozen=True, rename="camel"):
    """What one of a class's selectors gave a node."""

    ids: list[str]  # empty if they are not known
    terms_digest: str
    is_outdated: bool  # the same terms already selected something else


class LaunchRecord(msgspec.Struct, frozen=True, rename="camel"):
    """What a node was launched with, as a snapshot found it."""

    taken_at: datetime
    configuration_digest: str
    pool_digest: str
    class_digests: list[str]  # with the class's user data, and without
    selections: dict[str, Selection]  # by the selector's field
    launched_at: datetime | None = None
    disk_cost: float | None = None  # all that it costs an hour beyond the catalog's price


def without_user_data(document: Document) -> dict[str, Any]:
    """Returns a document of the configuration as a snapshot saves it."""
    if not (spec := document.get("spec")):
        return dict(document)
    return {**document, "spec": {name: part for name, part in spec.items() if name != "userData"}}


def configuration_digest(documents: Iterable[Document]) -> str:
    """Returns a digest of what the documents say, whatever their order and user data."""
    saved = map(without_user_data, documents)
    return digest({subject_of(one): one.get("spec") or one.get("template") for one in saved})


def launch_records(situation: Situation, documents: Sequence[Document]) -> dict[str, str]:
    """Returns the annotation of each claim's Node, by its name.

    A claim that does not say what it was launched with is taken to match the documents.
    """
    config, catalog = situation.config, situation.catalog
    saved_classes = load_config(list(map(without_user_data, documents))).classes
    configuration, records = configuration_digest(documents), {}
    for claim in situation.claims:
        node_class = config.classes.get(claim.node_class)
        if not (claim.node and node_class):
            continue
        is_current = claim.class_digest in ("", node_class.digest)
        current = [node_class.digest, saved_classes[node_class.name].digest]
        price = catalog.price(claim.instance_type, claim.zone, claim.capacity_type)
        record = LaunchRecord(
            taken_at=situation.now,
            configuration_digest=configuration,
            pool_digest=claim.pool_digest or config.pool_of(claim).digest,
            class_digests=current if is_current else [claim.class_digest],
            selections=_selections(situation, claim, node_class),
            launched_at=claim.launched_at,
            disk_cost=claim.hourly_cost - price if price and claim.hourly_cost else None,
        )
        records[claim.node] = msgspec.json.encode(record).decode()
    return records


def _selections(situation: Situation, claim: Claim, node_class: NodeClass) -> dict[str, Selection]:
    had = {_IMAGE: [claim.image], _SUBNET: [claim.subnet], _GROUPS: claim.security_groups}
    found = situation.supply.classes.get(node_class.name, ClassSupply((), ()))
    instance_type = situation.catalog.types.get(claim.instance_type)
    image = found.image_for(instance_type.labels) if instance_type else None
    selected = {
        _IMAGE: [image.id] if image else [],
        _SUBNET: [subnet.id for subnet in found.subnets],
        _GROUPS: found.security_groups,
    }
    selections = {}
    for field, terms in _terms(node_class).items():
        ids = sorted(filter(None, had[field]))
        is_outdated = bool(ids and selected[field]) and not _suits(field, ids, selected[field])
        selections[field] = Selection(ids, _digest_of(terms), is_outdated)
    return selections


def _terms(node_class: NodeClass) -> dict[str, tuple[SelectorTerm, ...]]:
    return {
        _IMAGE: node_class.image_terms,
        _SUBNET: node_class.subnet_terms,
        _GROUPS: node_class.security_group_terms,
    }


def _digest_of(terms: Iterable[SelectorTerm]) -> str:
    return digest({"terms": sorted(map(repr, terms))})


def _suits(field: str, ids: Iterable[str], selected: Iterable[str]) -> bool:
    """Returns whether a node with these ids is current. It has every group, but only one subnet."""
    return set(ids) == set(selected) if field == _GROUPS else set(ids) <= set(selected)


def read_records(objects: Iterable[Found]) -> dict[str, LaunchRecord]:
    """Returns the records on the input's Nodes, by name. Raises InvalidConfig for a damaged one."""
    records, path = {}, ("metadata", "annotations", ANNOTATION)
    for source in objects:
        if source.document["kind"] == "Node" and (text := dig(source.document, *path)):
            try:
                record = msgspec.json.decode(str(text), type=LaunchRecord)
            except msgspec.MsgspecError as error:
                cause = f"is not as `dunnage snapshot` wrote it ({error}); remove it"
                raise InvalidConfig([source.locate(Fault(cause, path))]) from None
            records[source.document["metadata"]["name"]] = record
    return records


def with_records(
    situation: Situation, records: Mapping[str, LaunchRecord]
) -> tuple[Situation, list[str]]:
    """Returns the situation with what its nodes were launched with, and notes on any guesses."""
    guesses: Counter[tuple[str, str]] = Counter()
    claims = []
    for claim in situation.claims:
        if record := records.get(claim.node or ""):
            node_class = situation.config.classes[claim.node_class]
            drifts = dict(_drift_by_selector(record, node_class))
            is_current = node_class.digest in record.class_digests and not any(drifts.values())
            unknown = [field for field, drifted in drifts.items() if drifted is None]
            guesses.update((node_class.name, field) for field in unknown if is_current)
            class_digest = node_class.digest if is_current and _IMAGE not in unknown else _OUTDATED
            claim = _as_recorded(situation, claim, record, class_digest)
        claims.append(claim)
    notes = [
        f"{field} of class {name} has changed, and only AWS knows what it selects: "
        f"{counted(count, 'node')} taken to {'drift' if field == _IMAGE else 'stay'}; "
        "`dunnage apply --dry-run` looks it up"
        for (name, field), count in sorted(guesses.items())
    ]
    return replace(situation, claims=tuple(claims)), notes


def _drift_by_selector(
    record: LaunchRecord, node_class: NodeClass
) -> Iterator[tuple[str, bool | None]]:
    """Yields whether each selector makes the node drift, or None where only AWS could tell."""
    for field, terms in _terms(node_class).items():
        selection, ids = record.selections.get(field), [term.id or "" for term in terms]
        if selection is None:
            continue
        if selection.terms_digest == _digest_of(terms):
            yield field, selection.is_outdated
        elif selection.ids and all(ids):
            yield field, not _suits(field, selection.ids, ids)
        else:
            yield field, None


def _as_recorded(
    situation: Situation, claim: Claim, record: LaunchRecord, class_digest: str
) -> Claim:
    price = situation.catalog.price(claim.instance_type, claim.zone, claim.capacity_type)
    return replace(
        claim,
        pool_digest=record.pool_digest,
        class_digest=class_digest,
        launched_at=record.launched_at,
        hourly_cost=price + record.disk_cost if price and record.disk_cost else claim.hourly_cost,
    )
