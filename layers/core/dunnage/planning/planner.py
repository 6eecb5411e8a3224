"""Makes the whole plan, launches and removals together, as `dunnage plan` shows it."""

from dataclasses import replace

from dunnage.model.plan import Plan
from dunnage.model.situation import Situation
from dunnage.planning.provisioning import Provisioner
from dunnage.planning.removal.planner import plan_removals


def plan(situation: Situation) -> Plan:
    """Returns a plan that has every pending pod once: in a launch, placed or unplaced."""
    provisioner = Provisioner(situation)
    provisioned = provisioner.plan()
    removing = plan_removals(situation, provisioner, provisioned)
    # Growth at a cap serves pods that provisioning alone could not.
    served = {pod.key for launch in removing.launches for pod in launch.pods}
    return replace(
        removing,
        launches=provisioned.launches + removing.launches,
        placed=tuple(placement for placement in provisioned.placed if placement.pod.pending),
        unplaced=tuple(
            unplaced
            for unplaced in provisioned.unplaced
            if unplaced.pod.pending and unplaced.pod.key not in served
        ),
        lower_bound=provisioned.lower_bound,
        guidance_saving=provisioned.guidance_saving,
        notes=provisioned.notes + removing.notes,
    )
