"""Writes on each object whether it is in force, and on each pool what its nodes add up to."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from http import HTTPStatus
from typing import NamedTuple

from dunnage.config.parsing import dig
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.kube.config_objects import status_path
from dunnage.kube.events import Note, ObjectReference
from dunnage.kube.metadata import condition
from dunnage.kube.transport import Json, KubeError
from dunnage.model.caps import NODES, Cap
from dunnage.model.resources import CPU, MEMORY, format_amount
from dunnage.model.workers import run_all

MOST_WRITES = 50  # in one pass
_IN_FORCE, _REFUSED = "InForce", "Refused"


class Verdict(NamedTuple):
    """Whether an object is in force as it stands, and the words for its owner."""

    is_in_force: bool
    message: str


def write_statuses(
    state: PassState, report: PassReport, verdicts: Sequence[tuple[Json, Verdict | None]]
) -> bool:
    """Brings each object's status up to date, and returns whether all are.

    An object with no verdict keeps its conditions. A new verdict is also sent as an event.
    """
    patches = []
    for raw, verdict in verdicts:
        conditions = _new_conditions(raw, verdict, state.now) if verdict else {}
        if patch := conditions | _new_totals(state, raw):
            patches.append((raw, patch))
        if verdict and (conditions or not verdict.is_in_force):
            report.events.append(_note(raw, verdict))
    request = partial(state.runtime.transport.request, "PATCH")
    sent = patches[:MOST_WRITES]
    calls = [partial(request, status_path(raw), body={"status": patch}) for raw, patch in sent]
    is_complete = len(sent) == len(patches)
    replies = run_all(state.runtime.workers, calls, check=state.runtime.check_time)
    for (raw, _), reply in zip(sent, replies, strict=True):
        try:
            reply.result()
        except KubeError as error:
            is_complete = False
            if error.status != HTTPStatus.NOT_FOUND:  # which means that it has just been deleted
                subject = f"{raw['kind']}/{raw['metadata']['name']}"
                report.set_aside(f"cannot write the status of {subject}: {error}")
    return is_complete


def _new_conditions(raw: Json, verdict: Verdict, now: datetime) -> Json:
    """Returns the part of a status that states a verdict, or nothing if the object has it."""
    generation, status = raw["metadata"].get("generation", 0), raw.get("status") or {}
    common = {
        "reason": _IN_FORCE if verdict.is_in_force else _REFUSED,
        "message": verdict.message,
        "observedGeneration": generation,
    }
    conditions = []
    for name, holds in _condition_types(raw["kind"], verdict):
        old, value = condition(status, name), str(holds)
        since = old.get("lastTransitionTime") if old.get("status") == value else None
        since = since or f"{now:%Y-%m-%dT%H:%M:%SZ}"
        conditions.append({"type": name, "status": value, **common, "lastTransitionTime": since})
    # Karpenter's CRDs drop `observedGeneration`, so it cannot show that a write is needed.
    if conditions == status.get("conditions"):
        return {}
    return {"conditions": conditions, "observedGeneration": generation}


def _condition_types(kind: str, verdict: Verdict) -> Iterator[tuple[str, bool]]:
    yield "Ready", verdict.is_in_force
    if kind == "CapacityBuffer":
        yield "ReadyForProvisioning", verdict.is_in_force
    if not verdict.is_in_force:
        yield "Stalled", True  # Flux then fails at once, and does not wait for its timeout.


def _new_totals(state: PassState, raw: Json) -> Json:
    """Returns the part of a pool's status that adds up its nodes, or nothing if it is right."""
    if raw["kind"] != "NodePool":
        return {}
    used = {
        measure: state.ledger.used.get(Cap(measure, raw["metadata"]["name"]), 0)
        for measure in (NODES, CPU, MEMORY)
    }
    totals = {measure: format_amount(measure, amount) for measure, amount in used.items()}
    shown = dig(raw, "status", "resources")
    if shown == totals:
        return {}
    left_by_karpenter = dict.fromkeys(shown if isinstance(shown, Mapping) else ())
    return {"resources": left_by_karpenter | totals, "nodes": used[NODES]}


def _note(raw: Json, verdict: Verdict) -> Note:
    metadata = raw["metadata"]
    subject = ObjectReference(
        raw["apiVersion"], raw["kind"], metadata["name"], metadata["uid"], metadata.get("namespace")
    )
    reason = _IN_FORCE if verdict.is_in_force else _REFUSED
    return Note(subject, reason, verdict.message, warning=not verdict.is_in_force)
