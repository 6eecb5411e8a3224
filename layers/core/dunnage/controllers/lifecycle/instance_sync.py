"""Settles the ledger against EC2's list of instances. A slot is freed only on proof."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from dunnage.aws.fleet import Launched
from dunnage.controllers.launch.send import bind, give_up, may_send, send_again
from dunnage.controllers.lifecycle.adoption import adopt_orphans
from dunnage.controllers.lifecycle.departure import start_departure
from dunnage.controllers.lifecycle.failures import count_class_failure
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.ledger.orders import Order
from dunnage.model.claims import Claim, Notice, Reason, State
from dunnage.model.instances import Instance
from dunnage.model.labels import TAG_CLUSTER, TAG_LAUNCH

# How long DescribeInstances may take to show a new instance.
LAG = timedelta(minutes=5)
_ADDRESS_SOON = timedelta(minutes=2)


def sync_instances(state: PassState, report: PassReport, listing: Mapping[str, Instance]) -> None:
    _settle_orders(state, report, listing)
    adopt_orphans(state, report, listing)
    for claim in list(state.ledger.claims.values()):
        if claim.instance_id:
            state.runtime.check_time()
            _follow(state, report, claim, listing.get(claim.instance_id))
    _send_orders(state, report)


def proven_unfilled(order: Order, listed_at: datetime) -> bool:
    """No send can begin any more, and a listing made then shows all that any send launched."""
    return order.senders_until is not None and listed_at > order.senders_until + LAG


def terminate(state: PassState, report: PassReport) -> None:
    """Only claims whose row says `terminating`: that write is what a stale invocation fails at."""
    states = {key: instance.state for key, instance in (state.instances or {}).items()}
    doomed = [
        claim.instance_id
        for claim in state.ledger.having(State.TERMINATING)
        if claim.instance_id
        and states.get(claim.instance_id) not in ("shutting-down", "terminated")
        and not state.switches.pauses.stops_removals(claim.pool)
    ]
    with report.trying("terminate instances"):
        state.runtime.instances.terminate(doomed)


def _settle_orders(state: PassState, report: PassReport, listing: Mapping[str, Instance]) -> None:
    tagged: dict[str | None, list[Launched]] = {}
    for one in listing.values():
        tagged.setdefault(one.tags.get(TAG_LAUNCH), []).append(Launched(one.id, one.instance_type))
    for order in list(state.ledger.orders.values()):
        state.runtime.check_time()
        bind(state, report, order, tagged.get(order.id, ()))
        unfilled = state.ledger.unbound(order)
        if not unfilled or (not order.attempt and _has_lapsed(state, order, unfilled)):
            state.ledger.close(order)
        elif proven_unfilled(order, state.listed_at):
            give_up(state, report, order)


def _has_lapsed(state: PassState, order: Order, heirs: Sequence[Claim]) -> bool:
    """For a replacement at a cap that has no send under way."""
    overdue = order.keep_until is None or state.now >= order.keep_until
    if heirs[0].state is State.RESERVED:
        # The first send starts the clock again, so only a pause can hold that one up for good.
        waits = order.refusals or state.switches.pauses.stops_launches(heirs[0].pool)
        return overdue and bool(waits)
    for claim in state.ledger.claims.values():
        if claim.leaving and claim.leaving.successor == heirs[0].id:
            return overdue and claim.state is not State.TERMINATING
    return True


def _send_orders(state: PassState, report: PassReport) -> None:
    """Replays what is in doubt, and launches replacements that have been handed their slot."""
    for order in list(state.ledger.orders.values()):
        sample = state.ledger.unbound(order)[0]
        paused = state.switches.pauses.stops_launches(sample.pool)
        if sample.state is State.RESERVED and not paused and may_send(state, order):
            state.runtime.check_time()
            send_again(state, report, order)


def _follow(state: PassState, report: PassReport, claim: Claim, instance: Instance | None) -> None:
    if instance is None:
        _miss(state, report, claim)
        return
    if claim.missing_since:
        claim = state.ledger.save(replace(claim, missing_since=None))
    if instance.is_up:
        _attach_address(state, report, claim, instance)
        return
    cause = f": {instance.state_reason}" if instance.state_reason else ""
    claim = _lose(state, report, claim, f"EC2 reports it {instance.state}{cause}")
    if instance.has_ended:
        _free(state, report, claim)


def _miss(state: PassState, report: PassReport, claim: Claim) -> None:
    """EC2 drops a terminated instance from its list after about an hour."""
    if state.listed_at <= (claim.launched_at or claim.created_at) + LAG:
        return
    if claim.missing_since is None:
        state.ledger.save(replace(claim, missing_since=state.now))
    elif state.listed_at >= claim.missing_since + LAG:
        found = state.runtime.instances.find(str(claim.instance_id))
        if found and not found.has_ended:
            report.problems.append(
                f"{found.id} has lost its {TAG_CLUSTER} tag, so it cannot be removed and keeps"
                " its slot: restore the tag, or terminate it"
            )
        else:
            _free(state, report, _lose(state, report, claim, "EC2 no longer lists it"))


def _lose(state: PassState, report: PassReport, claim: Claim, why: str) -> Claim:
    if claim.state is State.TERMINATING:
        return claim
    if claim.leaving:
        return state.ledger.save(replace(claim, state=State.TERMINATING))
    if claim.ready_at is None and claim.notice is not Notice.SPOT and "Spot" not in why:
        count_class_failure(state, claim, f"{claim.instance_id} never became ready. {why}")
    return start_departure(state, report, claim, State.TERMINATING, Reason.ENDED, why)


def _free(state: PassState, report: PassReport, claim: Claim) -> None:
    # While its order is open, an instance without a row would be bound again, to another's slot.
    if claim.launch not in state.ledger.orders:
        state.ledger.free(claim, state.now)
        report.telemetry.count("Removed")
        report.telemetry.log("Freed a slot", claim=claim.id, instance=claim.instance_id)


def _attach_address(state: PassState, report: PassReport, claim: Claim, instance: Instance) -> None:
    if claim.address is None or claim.has_address or claim.leaving:
        return
    if instance.state == "running":
        with report.trying(f"give {instance.id} its Elastic IP"):
            state.runtime.instances.associate(instance.id, claim.address)
            state.ledger.save(replace(claim, has_address=True))
    elif state.now < instance.launched_at + _ADDRESS_SOON:
        report.again_in(5)  # it may need the address to reach the cluster at all
