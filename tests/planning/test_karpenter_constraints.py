"""Plans honour the devices and the spread policies that Karpenter's do."""

import pytest

from dunnage.config.instance_types import instance_type_from
from dunnage.model import resources
from dunnage.model.labels import ZONE
from dunnage.model.taints import Taint
from dunnage_sandbox.account.account import document_of
from tests import builders as b
from tests.builders import ZONE_A, ZONE_B
from tests.planning.plans import planned, pods_by, types

NEURONS = {"NeuronInfo": {"NeuronDevices": [{"Count": 2, "CoreInfo": {"Count": 1}}]}}


def gpus_of(maker):
    return {"GpuInfo": {"Gpus": [{"Manufacturer": maker, "Count": 2}]}}


@pytest.mark.parametrize(
    ("resource", "described"),
    [
        (resources.NVIDIA_GPU, gpus_of("NVIDIA")),
        (resources.AMD_GPU, gpus_of("AMD")),
        (resources.GAUDI, gpus_of("Habana")),
        (resources.NEURON, NEURONS),
        (resources.NEURON_CORE, NEURONS),
    ],
)
def test_pods_get_the_type_that_ec2_says_has_their_devices(resource, described):
    (plain,) = document_of(["m5.xlarge"])["instanceTypes"]
    accelerated = plain | described | {"InstanceType": "x9.xlarge"}
    catalog = b.catalog({instance_type_from(plain): 0.2, instance_type_from(accelerated): 1.0})
    plan = planned(b.pods(3, cpu="100m", extended={resource: 1}), catalog=catalog)
    assert types(plan) == ["x9.xlarge"] * 2


@pytest.mark.parametrize(
    ("policies", "is_pinned", "placed"),
    [
        ({}, False, 1),
        ({"honour_taints": True}, False, 3),
        ({}, True, 3),
        ({"honour_affinity": False}, True, 1),
    ],
)
def test_a_spread_counts_a_zone_that_its_pods_cannot_use_as_its_policies_say(
    policies, is_pinned, placed
):
    closed = b.node("closed", zone=ZONE_A, taints=(Taint("team", "NoSchedule"),))
    pods = b.pods(
        3,
        spreads=(b.spread(ZONE, "web", **policies),),
        node_selector={ZONE: ZONE_B} if is_pinned else None,
    )
    plan = planned(pods, nodes=[closed], pools=[b.pool("default", (ZONE, "In", ZONE_B))])
    assert pods_by(plan, ZONE) == {ZONE_B: placed}
