"""Stores a claim as a flat row, so that it is easy to read in the console.

Attributes are named after the claim's fields, and its departure's fields begin with `leaving_`.
Those that are empty are left out.
"""

from dataclasses import MISSING, fields, replace
from typing import Any

from dunnage.ledger import codec
from dunnage.ledger.table import Row, time_as_text
from dunnage.ledger.unreadable import Unreadable, UnreadableRowError, salvage
from dunnage.model.caps import CLUSTER_NODES
from dunnage.model.claims import LEAVING, Claim, Departure, State
from dunnage.model.pods import EPOCH

_LEAVING = "leaving_"
_DEPARTURE = {_LEAVING + field.name: field.name for field in fields(Departure)}
# Fields with no default that may be empty, as they are for an adopted instance.
_BLANKS = dict.fromkeys(("pool", "node_class", "zone", "subnet"), "")
_UNKNOWN = dict.fromkeys(("capacity_type", "instance_type"), "unknown")
_HAVE_INSTANCES = (State.LAUNCHED, State.REGISTERED, State.READY, State.DRAINING)
# An empty value is stored only where leaving it out would read back as something else.
_DEFAULTS: dict[str, Any] = {
    prefix + field.name: field.default
    for prefix, kind in (("", Claim), (_LEAVING, Departure))
    for field in fields(kind)
    if field.default is not MISSING
}


def to_row(claim: Claim) -> Row:
    """Returns the attributes of a claim's row."""
    row = codec.to_row(claim)
    if claim.notice is None:  # a request for a drain is withdrawn with its notice
        row |= dict.fromkeys(("drain_requested_by", "drain_requested_at"))
    row |= {_LEAVING + name: value for name, value in (row.pop("leaving") or {}).items()}
    return {name: value for name, value in row.items() if value or _must_be_stored(name, value)}


def from_row(row: Row) -> Claim:
    """Returns the claim that a row holds. Raises UnreadableRowError if the row is damaged."""
    nested: Row = _BLANKS | row
    if departure := {name: row[key] for key, name in _DEPARTURE.items() if key in row}:
        nested["leaving"] = {"message": ""} | departure
    try:
        return codec.from_row(Claim, nested)
    except UnreadableRowError as error:
        attribute = error.unreadable.attribute.replace("leaving.", _LEAVING)
        raise UnreadableRowError(replace(error.unreadable, attribute=attribute)) from error


def _must_be_stored(name: str, empty: object) -> bool:
    if empty is None or name not in _DEFAULTS:
        return False
    default = _DEFAULTS[name]
    return empty != "" if default is None else bool(default)


def from_live_row(row: Row) -> Claim:
    """Acts as `from_row`, and also refuses a `node` row that no pass could have written."""
    claim = from_row(row)
    if claim.revision < 1:  # every write is conditional on it
        raise UnreadableRowError(Unreadable.of(row, "revision", "is missing"))
    if claim.state is State.GONE:
        raise UnreadableRowError(Unreadable.of(row, "state", "is not that of a node row"))
    if claim.state in _HAVE_INSTANCES and not claim.instance_id:
        raise UnreadableRowError(Unreadable.of(row, "instance_id", "is missing"))
    if claim.state is State.DRAINING and claim.leaving is None:
        raise UnreadableRowError(Unreadable.of(row, "leaving_reason", "is missing"))
    return claim


def salvage_claim(row: Row, known: Row | None = None) -> Claim:
    """Returns the claim that a damaged `node` row most likely held.

    A bad attribute is taken from `known`, or else is worked out from the others or left empty. In
    doubt the claim stays: a damaged departure is dropped, and no state is read as `terminating`.
    """
    fallbacks = {"created_at": time_as_text(EPOCH), **_UNKNOWN, **(known or {})}
    try:
        claim, _ = salvage(row, from_row, fallbacks | {"state": State.GONE})
    except UnreadableRowError:
        staying = {name: value for name, value in row.items() if name not in _DEPARTURE}
        claim, _ = salvage(staying, from_row, fallbacks | {"state": State.GONE})
    if known and "instance_id" in known:
        claim = replace(claim, instance_id=claim.instance_id or known["instance_id"])
    is_consistent = (
        claim.state is not State.GONE
        and (claim.instance_id or claim.state not in _HAVE_INSTANCES)
        and (claim.leaving or claim.state not in LEAVING)
    )
    state = claim.state if is_consistent else _likely_state(claim)
    return replace(claim, state=state, revision=max(claim.revision, 1))


def _likely_state(claim: Claim) -> State:
    if not claim.instance_id:
        # A held claim is charged only what it needs beyond the slot that it will be handed.
        return State.RESERVED if CLUSTER_NODES in claim.charges else State.HELD
    if claim.leaving:
        return State.DRAINING
    if claim.ready_at:
        return State.READY
    return State.REGISTERED if claim.node else State.LAUNCHED
