"""Makes a dry run of each class's real launch requests, under the reconciler's own role.

It takes no lease and holds up no pass. It makes the launch templates that the requests name, which
cost nothing, and changes nothing else.
"""

from dataclasses import replace

from dunnage.aws.dry_runs import dry_run
from dunnage.aws.errors import AwsError
from dunnage.aws.fleet import Refusal, Trouble, refusal_before_sending
from dunnage.controllers.diagnostics.remedies import described
from dunnage.controllers.launch.orders import OrderBuilder
from dunnage.controllers.launch.requests import batches
from dunnage.controllers.report import PassReport
from dunnage.controllers.runtime import OutOfTimeError, Runtime
from dunnage.controllers.situation import SituationReader
from dunnage.controllers.state import PassState, read_pass_state
from dunnage.kube.transport import KubeError
from dunnage.ledger.diagnostics import Diagnostics, Record
from dunnage.model.cluster import Cluster
from dunnage.model.findings import Finding
from dunnage.model.labels import CAPACITY_TYPE, ON_DEMAND, SPOT
from dunnage.model.plan import Launch
from dunnage.model.situation import Situation
from dunnage.planning.samples import sample_launch, why_no_sample, without_caps

_SECONDS_FOR_A_NEW_TEMPLATE = (1, 2, 4)  # EC2 may not know one that has just been made


class UnleasedRuntime(Runtime):
    """A Runtime for work that needs no lease, and so is bound only by its deadline."""

    def check_time(self) -> None:
        if not self.has_time():
            raise OutOfTimeError


def make_dry_runs(runtime: UnleasedRuntime, request_id: str) -> None:
    """Tries each class that a pool uses, and stores the findings as they come."""
    diagnostics, record = Diagnostics(runtime.table), Record(request_id)
    state = read_pass_state(runtime, PassReport(runtime.telemetry))
    names = sorted({pool.node_class for pool in state.config.pools.values()})
    try:
        situation = without_caps(SituationReader(state, Cluster()).situation())
    except (AwsError, KubeError) as error:
        why = f"the reconciler cannot plan: {error}"
        record = replace(record, findings=tuple(Finding(name, False, why) for name in names))
    else:
        for name in names:
            record = replace(record, findings=(*record.findings, _try(state, situation, name)))
            diagnostics.save(record, state.now)
    diagnostics.save(replace(record, is_complete=True), state.now)


def _try(state: PassState, situation: Situation, class_name: str) -> Finding:
    """Tries a class's cheapest launch of each capacity type, from the first pool that has one."""
    pools = sorted(name for name, p in situation.config.pools.items() if p.node_class == class_name)
    launches = []
    for capacity_type in (ON_DEMAND, SPOT):
        samples = (sample_launch(situation, pool, {CAPACITY_TYPE: capacity_type}) for pool in pools)
        if launch := next(filter(None, samples), None):
            launches.append(launch)
    # A pool that allows only capacity reservations has neither.
    launches = launches or list(filter(None, [sample_launch(situation, pools[0])]))
    if not launches:
        return Finding(class_name, False, why_no_sample(situation, pools[0]))
    for launch in launches:
        if refusal := _refusal_of(state, situation, launch):
            return Finding(class_name, False, f"{_named(launch)}: {described(refusal)}")
    return Finding(class_name, True, f"EC2 accepts {' and '.join(map(_named, launches))}")


def _refusal_of(state: PassState, situation: Situation, launch: Launch) -> Refusal | None:
    runtime = state.runtime
    try:
        (batch,) = batches(state, situation, [launch])
        request = OrderBuilder(state, situation).order_for(batch).request
    except AwsError as error:
        return refusal_before_sending(error)
    for seconds in _SECONDS_FOR_A_NEW_TEMPLATE:
        refusal = dry_run(runtime.client("ec2"), request)
        if refusal is None or refusal.kind is not Trouble.TEMPLATE_MISSING:
            break
        runtime.clock.sleep(seconds)
    return refusal


def _named(launch: Launch) -> str:
    return f"{launch.capacity_type} {launch.planned.instance_type.name}"
