"""Settles the ledger against EC2's list of instances. A slot is freed only on proof."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from dunnage.aws.fleet import Launched
from dunnage.controllers.launch.send import bind, give_up, may_send, send_again
from dunnage.controllers.lifecycle.adoption import adopt_orphans
from dunnage.controllers.state import Turn
from dunnage.ledger.orders import Order
from dunnage.model.claims import Claim, Notice, Reason, State
from dunnage.model.instances import Instance
from dunnage.model.labels import TAG_CLUSTER, TAG_LAUNCH

# How long DescribeInstances may take to show a new instance.
LAG = timedelta(minutes=5)
_ADDRESS_SOON = timedelta(minutes=2)


def sync_instances(turn: Turn, listing: Mapping[str, Instance]) -> None:
    _settle_orders(turn, listing)
    adopt_orphans(turn, listing)
    for claim in list(turn.book.claims.values()):
        if claim.instance_id:
            turn.runtime.check_time()
            _follow(turn, claim, listing.get(claim.instance_id))
    _send_orders(turn)


def proven_unfilled(order: Order, listed_at: datetime) -> bool:
    """No send can begin any more, and a listing made then shows all that any send launched."""
    return order.senders_until is not None and listed_at > order.senders_until + LAG


def terminate(turn: Turn) -> None:
    """Only claims whose row says `terminating`: that write is what a stale invocation fails at."""
    states = {key: instance.state for key, instance in (turn.instances or {}).items()}
    doomed = [
        claim.instance_id
        for claim in turn.book.having(State.TERMINATING)
        if claim.instance_id
        and states.get(claim.instance_id) not in ("shutting-down", "terminated")
        and not turn.switches.pauses.stops_removals(claim.pool)
    ]
    with turn.trying("terminate instances"):
        turn.runtime.instances.terminate(doomed)


def _settle_orders(turn: Turn, listing: Mapping[str, Instance]) -> None:
    tagged: dict[str | None, list[Launched]] = {}
    for one in listing.values():
        tagged.setdefault(one.tags.get(TAG_LAUNCH), []).append(Launched(one.id, one.instance_type))
    for order in list(turn.book.orders.values()):
        turn.runtime.check_time()
        bind(turn, order, tagged.get(order.id, ()))
        unfilled = turn.book.unbound(order)
        if not unfilled or (not order.attempt and _has_lapsed(turn, order, unfilled)):
            turn.book.close(order)
        elif proven_unfilled(order, turn.listed_at):
            give_up(turn, order)


def _has_lapsed(turn: Turn, order: Order, heirs: Sequence[Claim]) -> bool:
    """For a replacement at a cap that has no send under way."""
    overdue = order.keep_until is None or turn.now >= order.keep_until
    if heirs[0].state is State.RESERVED:
        # The first send starts the clock again, so only a pause can hold that one up for good.
        waits = order.refusals or turn.switches.pauses.stops_launches(heirs[0].pool)
        return overdue and bool(waits)
    for claim in turn.book.claims.values():
        if claim.leaving and claim.leaving.successor == heirs[0].id:
            return overdue and claim.state is not State.TERMINATING
    return True


def _send_orders(turn: Turn) -> None:
    """Replays what is in doubt, and launches replacements that have been handed their slot."""
    for order in list(turn.book.orders.values()):
        sample = turn.book.unbound(order)[0]
        paused = turn.switches.pauses.stops_launches(sample.pool)
        if sample.state is State.RESERVED and not paused and may_send(turn, order):
            turn.runtime.check_time()
            send_again(turn, order)


def _follow(turn: Turn, claim: Claim, instance: Instance | None) -> None:
    if instance is None:
        _miss(turn, claim)
        return
    if claim.missing_since:
        claim = turn.book.save(replace(claim, missing_since=None))
    if instance.is_up:
        _attach_address(turn, claim, instance)
        return
    cause = f": {instance.state_reason}" if instance.state_reason else ""
    claim = _lose(turn, claim, f"EC2 reports it {instance.state}{cause}")
    if instance.has_ended:
        _free(turn, claim)


def _miss(turn: Turn, claim: Claim) -> None:
    """EC2 drops a terminated instance from its list after about an hour."""
    if turn.listed_at <= (claim.launched_at or claim.created_at) + LAG:
        return
    if claim.missing_since is None:
        turn.book.save(replace(claim, missing_since=turn.now))
    elif turn.listed_at >= claim.missing_since + LAG:
        found = turn.runtime.instances.find(str(claim.instance_id))
        if found and not found.has_ended:
            turn.problems.append(
                f"{found.id} has lost its {TAG_CLUSTER} tag, so it cannot be removed and keeps"
                " its slot: restore the tag, or terminate it"
            )
        else:
            _free(turn, _lose(turn, claim, "EC2 no longer lists it"))


def _lose(turn: Turn, claim: Claim, why: str) -> Claim:
    if claim.state is State.TERMINATING:
        return claim
    if claim.leaving:
        return turn.book.save(replace(claim, state=State.TERMINATING))
    if claim.ready_at is None and claim.notice is not Notice.SPOT and "Spot" not in why:
        turn.class_failed(claim, f"{claim.instance_id} never became ready. {why}")
    return turn.send_off(claim, State.TERMINATING, Reason.ENDED, why)


def _free(turn: Turn, claim: Claim) -> None:
    # While its order is open, an instance without a row would be bound again, to another's slot.
    if claim.launch not in turn.book.orders:
        turn.book.free(claim, turn.now)
        turn.telemetry.count("Removed")
        turn.telemetry.log("Freed a slot", claim=claim.id, instance=claim.instance_id)


def _attach_address(turn: Turn, claim: Claim, instance: Instance) -> None:
    if claim.address is None or claim.has_address or claim.leaving:
        return
    if instance.state == "running":
        with turn.trying(f"give {instance.id} its Elastic IP"):
            turn.runtime.instances.associate(instance.id, claim.address)
            turn.book.save(replace(claim, has_address=True))
    elif turn.now < instance.launched_at + _ADDRESS_SOON:
        turn.again_in(5)  # it may need the address to reach the cluster at all
