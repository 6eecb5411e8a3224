"""Takes the one node of `dunnage doctor --launch` from its launch to its termination.

The probe has a claim like any node, so it keeps within the caps and is never lost. Plans do not see
the claim, and its Node is cordoned before it is registered, so only daemons run on it. The pass
that finds its request complete, withdrawn or no longer renewed ends it.
"""

from dataclasses import replace
from datetime import timedelta
from functools import partial

from dunnage.aws.errors import AwsError
from dunnage.aws.fleet import Refusal, refusal_before_sending
from dunnage.controllers.diagnostics.remedies import described
from dunnage.controllers.launch.launcher import authority
from dunnage.controllers.launch.orders import OrderBuilder
from dunnage.controllers.launch.requests import batches
from dunnage.controllers.launch.send import attempted, settle
from dunnage.controllers.launch.sender import Reply, Sender
from dunnage.controllers.lifecycle.departure import start_departure
from dunnage.controllers.lifecycle.garbage_collection import count_foreign_nodes, uncounted_nodes
from dunnage.controllers.lifecycle.registration import lacks_address, what_it_lacks
from dunnage.controllers.report import PassReport
from dunnage.controllers.situation import SituationReader
from dunnage.controllers.state import PassState
from dunnage.kube.cordon import cordon
from dunnage.kube.transport import KubeError
from dunnage.ledger.diagnostics import Diagnostics, ProbeRequest, Record, first_saving
from dunnage.ledger.nodes import Nodes
from dunnage.ledger.orders import Order
from dunnage.model import labels
from dunnage.model.claims import Claim, Notice, Reason, State
from dunnage.model.cluster import Cluster
from dunnage.model.disks import Aggregate
from dunnage.model.findings import Finding, ProbeStep
from dunnage.model.nodes import Node
from dunnage.model.plan import Launch
from dunnage.model.resources import ACCELERATORS
from dunnage.model.situation import Situation
from dunnage.planning.feedback.diagnosis import planned_labels
from dunnage.planning.feedback.inspection import inspect
from dunnage.planning.samples import sample_launch, why_no_sample

# Both count from the reservation, and end before the reconciler would give up on any other node.
JOIN_WITHIN = timedelta(minutes=10)
READY_WITHIN = timedelta(minutes=13)
# Agents get this long after the node is ready, to lift their taints or to change its labels.
_SETTLES_IN = timedelta(seconds=45)
_WHY = "a probe of `dunnage doctor --launch`"


def step_probe(state: PassState, report: PassReport) -> None:
    """Starts or follows the probe that is asked for, and ends any that is not."""
    diagnostics = Diagnostics(state.runtime.table)
    request = diagnostics.request(state.now)
    record = diagnostics.record(request.id) if request else None
    with report.isolating("follow the probe of `dunnage doctor`"):
        if request and record is None and not _probes(state):
            record = _start(state, report, request)
            diagnostics.save(record, state.now)
        elif record and not record.is_complete:
            record = _follow(state, report, record)
            diagnostics.save(record, state.now)
    for claim in _probes(state):
        is_wanted = record and record.claim == claim.id and not record.is_complete
        if claim.instance_id and claim.state is not State.TERMINATING and not is_wanted:
            why = "`dunnage doctor` has finished with it"
            start_departure(state, report, claim, State.TERMINATING, Reason.REQUESTED, why)


def _probes(state: PassState) -> list[Claim]:
    return [claim for claim in state.ledger.claims.values() if claim.is_probe]


def _passed(record: Record, step: ProbeStep, detail: str) -> Record:
    if any(finding.subject == step for finding in record.findings):
        return record
    return replace(record, findings=(*record.findings, Finding(step, True, detail)))


def _failed(record: Record, step: ProbeStep, detail: str) -> Record:
    others = (finding for finding in record.findings if finding.subject != step)
    return replace(record, findings=(*others, Finding(step, False, detail)), is_complete=True)


def _start(state: PassState, report: PassReport, request: ProbeRequest) -> Record:
    refuse = partial(_failed, Record(request.id), ProbeStep.LAUNCH)
    if why := _why_not_now(state, report, request):
        return refuse(why)
    count_foreign_nodes(state)
    pinned = {
        labels.INSTANCE_TYPE: request.instance_type,
        labels.ZONE: request.zone,
        labels.CAPACITY_TYPE: request.capacity_type,
    }
    try:
        situation = SituationReader(state, Cluster()).situation()
        launch = sample_launch(situation, request.pool, pinned)
        if launch is None:
            return refuse(why_no_sample(situation, request.pool))
        if launch.planned.hourly_cost > request.hourly_cost:
            return refuse("its price has risen since it was stated; run this again")
        return _launch(state, report, situation, launch, request.id)
    except AwsError as error:
        return refuse(described(refusal_before_sending(error)))


def _why_not_now(state: PassState, report: PassReport, request: ProbeRequest) -> str:
    pauses = state.switches.pauses
    if request.pool not in state.config.pools:
        return f"there is no pool {request.pool}"
    if pauses.stops_launches(request.pool) or pauses.stops_removals(request.pool):
        return f"launches or removals are paused for pool {request.pool}; run `dunnage resume`"
    if state.nodes is None or state.instances is None:
        return f"the reconciler cannot check the caps: {'; '.join(report.problems)}"
    running = {key for key, instance in state.instances.items() if not instance.has_ended}
    if uncounted_nodes(state) or running - state.ledger.instance_ids:
        return "a node has no row, so the caps cannot be checked; run `dunnage ledger check`"
    return ""


def _launch(
    state: PassState, report: PassReport, situation: Situation, launch: Launch, request_id: str
) -> Record:
    batch = next(batches(state, situation, [launch]), None)
    if batch is None:
        return _failed(Record(request_id), ProbeStep.LAUNCH, "its class has no free Elastic IP")
    devices = tuple(name for name in sorted(ACCELERATORS) if launch.planned.allocatable[name])
    claim = replace(
        batch.claims[0], is_probe=True, why=_WHY, demand={}, is_trial=False, awaits=devices
    )
    record = Record(request_id, claim=claim.id, array=_array(situation, claim, launch))
    order = attempted(state, OrderBuilder(state, situation).order_for(batch))
    # The record is written with the reservation, so that a request buys one node at most.
    allowed = authority(state, situation)
    checks = (*allowed.checks, first_saving(record, state.now))
    state.ledger.reserve(order, [claim], replace(allowed, checks=checks))
    if refusals := _send(state, report, order):
        return _failed(record, ProbeStep.LAUNCH, described(refusals[0]))
    return _follow(state, report, record)


def _send(state: PassState, report: PassReport, order: Order) -> list[Refusal]:
    refusals: list[Refusal] = []

    def on_reply(reply: Reply) -> None:
        refusals.extend(settle(state, report, order, reply))

    with Sender(state) as sender:
        sender.send(order, on_reply)
    return refusals


def _array(situation: Situation, claim: Claim, launch: Launch) -> str:
    disk, storage = launch.planned.disk, situation.config.classes[claim.node_class].storage
    if disk.instance_store:
        return "its local disks"
    if disk.striped:
        return f"{len(disk.striped)} striped volumes"
    return "the volumes that its user data joins" if storage.aggregate is Aggregate.EXTERNAL else ""


def _follow(state: PassState, report: PassReport, record: Record) -> Record:
    """Returns the record once the probe has gone as far as it can in this pass."""
    claim = state.ledger.claims.get(record.claim)
    if claim is None:
        gone = (claim for claim in Nodes(state.runtime.table).gone() if claim.id == record.claim)
        claim = next(gone, None)
    if claim is None:
        return _failed(record, ProbeStep.LAUNCH, "EC2 launched nothing; run this again")
    if claim.instance_id is None:
        if state.now < claim.created_at + JOIN_WITHIN:
            return record
        return _failed(record, ProbeStep.LAUNCH, "EC2 has not confirmed the launch")
    record = replace(record, instance_id=claim.instance_id)
    if claim.leaving or claim.notice not in (None, Notice.REBALANCE):
        return _ended_early(record, claim)
    machine = f"{claim.capacity_type} {claim.instance_type} in {claim.zone}"
    record = _passed(record, ProbeStep.LAUNCH, f"{claim.instance_id}, {machine}")
    node = state.node_of(claim)
    if node and not lacks_address(state, claim, node):
        return _follow_node(state, record, claim, node)
    if state.now < claim.created_at + JOIN_WITHIN:
        return record
    return _failed(record, ProbeStep.JOIN, _why_not_joined(state, report, claim, node))


def _ended_early(record: Record, claim: Claim) -> Record:
    step = ProbeStep.READY if claim.node else ProbeStep.JOIN
    if claim.leaving and claim.leaving.reason is Reason.ENDED:
        remedy = (
            "if EC2 ended it at once, a volume's KMS key is the usual cause: check the key's "
            "policy and the stack's VolumeKeyArns"
        )
        return _failed(record, step, f"{claim.leaving.message}; {remedy}")
    if claim.leaving is None and claim.notice is Notice.STOPPING:
        return record  # EC2's listing will have the cause
    why = claim.leaving.message if claim.leaving else f"it got a notice ({claim.notice})"
    return _failed(record, step, f"it had to go first: {why}; run this again")


def _why_not_joined(state: PassState, report: PassReport, claim: Claim, node: Node | None) -> str:
    if state.nodes is None:
        return f"the reconciler cannot see whether it has: {'; '.join(report.problems)}"
    if node:
        return f"it has no Elastic IP: {'; '.join(report.problems) or 'check that one is free'}"
    return (
        f"it has no Node after {JOIN_WITHIN // timedelta(minutes=1)} minutes: it cannot reach the "
        "API server, is not let in, or has not started kubelet; check the routes of "
        f"{claim.subnet}, the rules of {', '.join(claim.security_groups)}, the node role's access "
        "entry and the user data"
    )


def _follow_node(state: PassState, record: Record, claim: Claim, node: Node) -> Record:
    pool = state.pool_of(claim)
    planned = planned_labels(claim, pool, state.runtime.catalog)
    is_late = state.now >= claim.created_at + READY_WITHIN
    if claim.state is State.LAUNCHED:
        try:
            cordon(state.runtime.transport, node)
            missing = [taint for taint in pool.taints if taint not in node.taints]
            state.runtime.actions.register(node, planned, pool.annotations, missing)
        except KubeError as error:
            if not is_late and not 400 <= error.status < 500:
                raise
            return _failed(record, ProbeStep.JOIN, f"the reconciler cannot register it: {error}")
        joined = replace(claim, state=State.REGISTERED, node=node.name, registered_at=state.now)
        state.ledger.save(joined)
        return _passed(record, ProbeStep.JOIN, f"as {node.name}")
    record = _passed(record, ProbeStep.JOIN, f"as {node.name}")
    if lack := what_it_lacks(state, claim, node):
        remedy = "check the network plugin, device plugins and other daemons"
        return _failed(record, ProbeStep.READY, f"{lack}; {remedy}") if is_late else record
    if record.ready_at is None:
        seconds = (state.now - claim.created_at).total_seconds()
        record = _passed(record, ProbeStep.READY, f"within {seconds:.0f}s of its launch")
        return replace(record, ready_at=state.now)
    if state.now < record.ready_at + _SETTLES_IN:
        return record
    findings = inspect(claim, pool, node, planned, record.array)
    return replace(record, findings=(*record.findings, *findings), is_complete=True)
