"""Brings the ledger in step with EC2's list of instances. A slot is freed only on proof."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from dunnage.aws.fleet import Launched
from dunnage.controllers.instance_listing import LAG as LAG
from dunnage.controllers.launch.send import bind, give_up, may_send
from dunnage.controllers.launch.sender import send_all_again
from dunnage.controllers.lifecycle.adoption import adopt_orphans, is_adopted
from dunnage.controllers.lifecycle.delivery import count_if_lost
from dunnage.controllers.lifecycle.departure import start_departure
from dunnage.controllers.lifecycle.failures import record_failed_start
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.ledger.orders import Order
from dunnage.model.backoff import Cause, Diagnosis
from dunnage.model.claims import Claim, Notice, Reason, State
from dunnage.model.instances import Instance
from dunnage.model.labels import TAG_CLUSTER, TAG_LAUNCH

_ADDRESS_SOON = timedelta(minutes=2)
_ENDING = ("shutting-down", "terminated")


def sync_instances(state: PassState, report: PassReport, listing: Mapping[str, Instance]) -> None:
    """Binds instances to claims, adopts strays, frees ended slots and replays doubtful launches."""
    _sync_orders(state, report, listing)
    adopt_orphans(state, report, listing)
    for claim in list(state.ledger.claims.values()):
        if claim.instance_id and (state.lists_all_instances or claim.instance_id in listing):
            state.runtime.check_time()
            with report.isolating(f"follow instance {claim.instance_id}"):
                _follow(state, report, claim, listing.get(claim.instance_id))
    send_open_orders(state, report)


def proven_unfilled(order: Order, listed_at: datetime) -> bool:
    """Whether no send of an order can begin any more, and this listing shows all that any made."""
    return order.senders_until is not None and listed_at > order.senders_until + LAG


def terminate(state: PassState, report: PassReport) -> None:
    """Terminates the instances whose rows say `terminating`.

    An invocation that is out of date fails at that write, and so never gets here.
    """
    listed = state.instances or {}
    zones = {
        claim.instance_id: claim.zone
        for claim in state.ledger.having(State.TERMINATING)
        if claim.instance_id and not state.switches.pauses.stops_removals(claim.pool)
    }
    ending = {key for key in zones if key in listed and listed[key].state in _ENDING}
    with report.trying("terminate instances"):
        state.runtime.instances.terminate(zones.keys() - ending, zones)


def send_open_orders(state: PassState, report: PassReport) -> None:
    """Replays the launches that are in doubt, and sends those that have been handed their slot."""
    due = [
        order
        for order in state.ledger.orders.values()
        for claim in state.ledger.unbound(order)[:1]
        if claim.state is State.RESERVED
        and not state.switches.pauses.stops_launches(claim.pool)
        and may_send(state, order)
    ]
    send_all_again(state, report, due)


def _sync_orders(state: PassState, report: PassReport, listing: Mapping[str, Instance]) -> None:
    by_launch = _by_launch(listing)
    for order in list(state.ledger.orders.values()):
        state.runtime.check_time()
        bind(state, report, order, by_launch.get(order.id, ()))
        unfilled = state.ledger.unbound(order)
        if not unfilled or (not order.attempt and _has_lapsed(state, order, unfilled)):
            state.ledger.close(order)
        elif _would_be_listed(state, unfilled[0]) and proven_unfilled(order, state.listed_at):
            with report.trying(f"check that launch {order.id} made no instance"):
                # The list by tag may have left the zone out.
                in_zone = _by_launch(state.runtime.instances.list_zone(unfilled[0].zone))
                bind(state, report, order, in_zone.get(order.id, ()))
                if state.ledger.unbound(order):
                    give_up(state, report, order)


def _would_be_listed(state: PassState, claim: Claim) -> bool:
    return state.lists_all_instances and claim.zone not in state.doubted_zones


def _by_launch(listing: Mapping[str, Instance]) -> dict[str | None, list[Launched]]:
    by_launch: dict[str | None, list[Launched]] = {}
    for instance in listing.values():
        launched = Launched(instance.id, instance.instance_type)
        by_launch.setdefault(instance.tags.get(TAG_LAUNCH), []).append(launched)
    return by_launch


def _has_lapsed(state: PassState, order: Order, successors: Sequence[Claim]) -> bool:
    """Whether a replacement at a cap, which has no send under way, is to give up its slot."""
    successor = successors[0]
    is_overdue = order.keep_until is None or state.now >= order.keep_until
    if successor.state is State.RESERVED:
        # The first send starts the clock again, so only a pause can hold that one up for good.
        waits = order.refusals or state.switches.pauses.stops_launches(successor.pool)
        return is_overdue and bool(waits)
    for claim in state.ledger.claims.values():
        if claim.leaving and claim.leaving.successor == successor.id:
            return is_overdue and claim.state is not State.TERMINATING
    return True


def _follow(state: PassState, report: PassReport, claim: Claim, instance: Instance | None) -> None:
    if instance is None:
        _follow_unlisted(state, report, claim)
        return
    if claim.missing_since:
        claim = state.ledger.save(replace(claim, missing_since=None))
    if instance.is_up:
        _attach_address(state, report, claim, instance)
        return
    why = f"EC2 reports it {instance.state}"
    why += f": {instance.state_reason}" if instance.state_reason else ""
    claim = _mark_as_ended(state, report, claim, why, was_reclaimed=instance.was_reclaimed)
    if instance.has_ended:
        _free(state, report, claim)


def _follow_unlisted(state: PassState, report: PassReport, claim: Claim) -> None:
    """Frees the slot of an instance that EC2 has dropped, as it does an hour after its end.

    Absence is weak evidence. It counts only if it lasts, the Node is not Ready, the zone is not in
    doubt, and EC2 does not know the instance by its id either.
    """
    if state.listed_at <= (claim.launched_at or claim.created_at) + LAG:
        return
    if claim.missing_since is None:
        state.ledger.save(replace(claim, missing_since=state.now))
        return
    if state.listed_at < claim.missing_since + LAG or claim.zone in state.doubted_zones:
        return
    instance_id, node = str(claim.instance_id), state.node_of(claim)
    untagged = state.runtime.instances.list_ids([instance_id]).get(instance_id)
    if untagged and not untagged.has_ended:
        report.problems.append(
            f"{instance_id} has lost its {TAG_CLUSTER} tag, so it cannot be removed and keeps"
            " its slot: restore the tag, or terminate it"
        )
    elif untagged or (state.nodes is not None and not (node and node.ready)):
        _free(state, report, _mark_as_ended(state, report, claim, "EC2 no longer lists it"))


def _mark_as_ended(
    state: PassState, report: PassReport, claim: Claim, why: str, *, was_reclaimed: bool = False
) -> Claim:
    if claim.state is State.TERMINATING:
        return claim
    if claim.leaving:
        return state.ledger.save(replace(claim, state=State.TERMINATING))
    was_taken_back = was_reclaimed or claim.notice is Notice.SPOT
    if claim.ready_at is None and not was_taken_back and not is_adopted(claim):
        diagnosis = Diagnosis(
            Cause.NEVER_READY,
            f"{claim.instance_id} never became ready. {why}",
            f"check the KMS keys, volumes and user data of class {claim.node_class}",
        )
        claim = record_failed_start(state, report, claim, diagnosis)
    return start_departure(state, report, claim, State.TERMINATING, Reason.ENDED, why)


def _free(state: PassState, report: PassReport, claim: Claim) -> None:
    # While its order is open, an instance without a row would be bound again, to another's slot.
    if claim.launch not in state.ledger.launch_ids:
        state.ledger.free(count_if_lost(state, report, claim), state.now)
        report.claim_freed(claim)


def _attach_address(state: PassState, report: PassReport, claim: Claim, instance: Instance) -> None:
    if claim.address is None or claim.has_address or claim.leaving:
        return
    if instance.state == "running":
        with report.trying(f"give {instance.id} its Elastic IP"):
            state.runtime.instances.associate(instance.id, claim.address)
            state.ledger.save(replace(claim, has_address=True))
    elif state.now < instance.launched_at + _ADDRESS_SOON:
        report.again_in(5)  # It may need the address to reach the cluster at all.
