"""Remembers what Fleet refused, so that the next plan asks for something else."""

from collections.abc import Mapping, Sequence
from typing import Any

from dunnage.aws.fleet import FleetResult, Refusal, Trouble
from dunnage.controllers.lifecycle.failures import count_class_failure
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.model.claims import Claim
from dunnage.model.supply import ANY, Stock

# These say nothing about what was asked for, and pass in seconds.
PASSING = (Trouble.THROTTLED, Trouble.TEMPLATE_MISSING)


def learn(
    state: PassState,
    report: PassReport,
    claim: Claim,
    request: Mapping[str, Any],
    result: FleetResult,
) -> None:
    """`claim` is any of those that the request was for."""
    asked = [
        override["InstanceType"]
        for config in request["LaunchTemplateConfigs"]
        for override in config["Overrides"]
    ]
    # If one type got as far as being launched or out of stock, the class is sound.
    is_sound = bool(result.instances) or any(
        refusal.code == "InsufficientInstanceCapacity" for refusal in result.refusals
    )
    for refusal in result.refusals:
        for stock in _short(claim, refusal, asked, is_sound):
            state.history.ran_short(stock, refusal.code, state.now)
    by_kind = {refusal.kind: refusal for refusal in result.refusals}
    for refusal in by_kind.values():
        report.telemetry.warn(
            "Fleet refused", launch=claim.launch, code=refusal.code, error=refusal.message
        )
    if Trouble.TEMPLATE_MISSING in by_kind:
        state.runtime.forget_templates()
    if (fault := by_kind.get(Trouble.OTHER)) and not is_sound:
        count_class_failure(state, claim, f"EC2 refused the launch: {fault.code}: {fault.message}")


def _short(claim: Claim, refusal: Refusal, asked: Sequence[str], is_sound: bool) -> list[Stock]:
    types = [refusal.instance_type] if refusal.instance_type else asked
    match refusal.kind:
        case kind if kind is Trouble.CAPACITY or (kind is Trouble.OTHER and is_sound):
            return [Stock(name, claim.zone, claim.capacity_type) for name in types]
        case Trouble.QUOTA:
            return [Stock(name, ANY, claim.capacity_type) for name in types]
        case Trouble.ADDRESSES:
            return [Stock(ANY, ANY, ANY, claim.subnet)]
        case _:
            # The fault may lie with the class, and other classes may want the same types.
            return []
