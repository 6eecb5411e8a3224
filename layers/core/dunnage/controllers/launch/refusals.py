"""Remembers what Fleet refused, so that the next plan asks for something else."""

from collections.abc import Mapping, Sequence
from typing import Any

from dunnage.aws.fleet import FleetResult, Refusal, Trouble, requested_types
from dunnage.controllers.lifecycle.failures import (
    blame_and_count,
    count_class_failure,
    is_of_current_class,
)
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.model.blame import Suspect, Trait, type_traits
from dunnage.model.claims import Claim
from dunnage.model.labels import DEDICATED, PLACEMENT_GROUP_ID, TENANCY
from dunnage.model.supply import ANY, Stock
from dunnage.planning.feedback.blame import (
    Blame,
    blame_for,
    failures_differ,
    suspects_after_failure,
)

# These say nothing about what was asked for, and pass in seconds.
PASSING = (Trouble.THROTTLED, Trouble.TEMPLATE_MISSING)
# After this many denied types, the denial is taken to be of something else, such as the role.
_MOST_DENIED_TYPES = 150


def learn(
    state: PassState,
    report: PassReport,
    claim: Claim,
    request: Mapping[str, Any],
    result: FleetResult,
) -> None:
    """Records Fleet's refusals of a request. `claim` is any of those that the request was for."""
    requested = requested_types(request)
    # If one type got as far as being launched or out of stock, the class is sound.
    is_sound = bool(result.instances) or any(
        refusal.code == "InsufficientInstanceCapacity" for refusal in result.refusals
    )
    for refusal in result.refusals:
        for stock in _out_of_stock(claim, refusal, requested, is_sound):
            state.history.ran_short(stock, refusal.code, state.now)
    by_kind = {refusal.kind: refusal for refusal in result.refusals}
    report.fleet_refused(claim, result.refusals)
    if Trouble.TEMPLATE_MISSING in by_kind:
        state.runtime.forget_templates()
    if (fault := by_kind.get(Trouble.OTHER)) and not is_sound:
        why = f"EC2 refused the launch: {fault.code}: {fault.message}"
        if denials := [refusal for refusal in result.refusals if refusal.is_denial]:
            named = [refusal.instance_type for refusal in denials if refusal.instance_type]
            _learn_denial(state, claim, named or requested[:1] * (len(requested) == 1), why)
        else:
            blame_and_count(state, claim, why)


def denied_values(state: PassState) -> set[tuple[str, Trait, str]]:
    """Returns the class, trait and value of everything that a policy is suspected of denying."""
    denied = (suspect for suspect in state.feedback.all_suspects if suspect.is_denied)
    return {(suspect.node_class, suspect.trait, suspect.value) for suspect in denied}


def _learn_denial(state: PassState, claim: Claim, types: Sequence[str], why: str) -> None:
    """Blames the denied types and all that they had in common, so that the next try differs.

    With no `types`, the whole request was denied for any one of its alternatives. Only the pool is
    then blamed, which makes the class's next requests ask for one type each.
    """
    if not is_of_current_class(state, claim):
        return
    blamed: list[Blame] = [value for name in types for value in type_traits(name).items()]
    of_the_type = type_traits(claim.instance_type)
    blamed += [value for value in blame_for(claim, ()) if types and value[0] not in of_the_type]
    known = state.learned.suspects_of(claim.node_class)
    for suspect in suspects_after_failure(
        claim, blamed or [(Trait.POOL, claim.pool)], known, why, state.now, is_denied=True
    ):
        state.feedback.set_suspect(suspect)
    denied = [suspect for suspect in known if suspect.is_denied]
    tried = {suspect.value for suspect in denied if suspect.trait is Trait.INSTANCE_TYPE}
    is_exhausted = bool(denied) and (tried.issuperset(types) or len(tried) >= _MOST_DENIED_TYPES)
    may_open = is_exhausted and failures_differ(claim, known) and not _got_through(state, denied)
    count_class_failure(state, claim, why, may_open=may_open)


def _got_through(state: PassState, denied: Sequence[Suspect]) -> bool:
    """Whether the policy has let the class launch something since it first denied a launch."""
    first = min(denied, key=lambda suspect: suspect.failed_at)
    return any(
        claim.class_digest == first.class_digest and claim.created_at >= first.failed_at
        for claim in state.ledger.claims.values()
        if claim.instance_id
    )


def _out_of_stock(
    claim: Claim, refusal: Refusal, requested: Sequence[str], is_sound: bool
) -> list[Stock]:
    types = [refusal.instance_type] if refusal.instance_type else requested
    match refusal.kind:
        case _ if refusal.bars_spot:
            return [Stock(ANY, ANY, claim.capacity_type)]
        case kind if kind is Trouble.CAPACITY or (kind is Trouble.OTHER and is_sound):
            # A placement group, or dedicated hardware, can be full while the zone is not.
            is_narrow = PLACEMENT_GROUP_ID in claim.labels or claim.labels.get(TENANCY) == DEDICATED
            pool = claim.pool if is_narrow else ANY
            return [Stock(name, claim.zone, claim.capacity_type, pool=pool) for name in types]
        case Trouble.QUOTA:
            return [Stock(name, ANY, claim.capacity_type) for name in types]
        case Trouble.ADDRESSES:
            return [Stock(ANY, ANY, ANY, claim.subnet)]
        case _:
            # The fault may lie with the class, and other classes may want the same types.
            return []
