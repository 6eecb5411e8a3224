"""Which types a class can launch, and how many nodes a small subnet holds."""

from dataclasses import replace

import pytest

from dunnage.model.configuration import Settings
from dunnage.model.placement import PlacementGroup, Strategy
from dunnage.model.pods import PodShape
from dunnage.model.supply import Subnet, Supply
from dunnage.planning.planner import plan
from tests import builders as b
from tests.storage.builders import a_class, a_type

GROUP = PlacementGroup("pg-1", "close", Strategy.CLUSTER)
PRIMARY = {"networkCardIndex": 0, "deviceIndex": 0, "interfaceType": "interface"}


def bought(cheap, node_class, **supply):
    """The types that a plan offers to Fleet for a tiny pod, of a cheap one and an m5.large."""
    fit = a_type(nested_virtualization=True, cards=(3, 3))
    offering = b.CATALOG.offerings["m5.xlarge", b.ZONE_A]
    catalog = replace(
        b.CATALOG,
        types={cheap.name: cheap, fit.name: fit},
        offerings={
            (cheap.name, b.ZONE_A): replace(offering, on_demand=0.01),
            (fit.name, b.ZONE_A): offering,
        },
    )
    situation = b.situation(
        [b.pod(cpu=0, memory=0)],
        classes=[node_class],
        catalog=catalog,
        supply=Supply({"default": b.class_supply(**supply)}),
    )
    (launch,) = plan(situation).launches
    return [option.instance_type.name for option in launch.options]


@pytest.mark.parametrize(
    ("cheap", "node_class", "supply"),
    [
        (a_type("t4g.micro", gib=1), a_class("Bottlerocket", kubelet={"maxPods": 110}), {}),
        (a_type("m6g.medium", 1), a_class(kubelet={"kubeReserved": {"cpu": "1500m"}}), {}),
        (a_type("a1.large", arch="arm64"), a_class(), {}),
        (a_type("m4.large", nitro=False), a_class(), {"ipv6": True}),
        (a_type("m4.large", nitro=False), a_class(connectionTracking={"udpTimeout": 30}), {}),
        (a_type("m6i.large"), a_class(cpuOptions={"nestedVirtualization": "enabled"}), {}),
        (a_type("t3.large", burstable=True), a_class(), {"placement_group": GROUP}),
        (
            a_type("m7i-flex.large", placement_strategies=frozenset({"spread"})),
            a_class(),
            {"placement_group": GROUP},
        ),
        (
            a_type("m6i.large"),
            a_class(networkInterfaces=[PRIMARY, PRIMARY | {"networkCardIndex": 1}]),
            {},
        ),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_type_that_would_not_work_is_passed_over_however_cheap(cheap, node_class, supply):
    assert bought(cheap, a_class("Bottlerocket"))[0] == cheap.name
    assert bought(cheap, node_class, **supply) == ["m5.large"]


def turned_off(daemon):
    terms = (b.requires(("example.com/aws-node", "In", "on")),)
    return replace(daemon, shape=PodShape(daemon.shape.requests, node_terms=terms))


@pytest.mark.parametrize(
    ("supply", "given", "nodes"),
    [
        ({}, {"daemons": (b.daemon("aws-node"), b.daemon("calico-node"))}, 0),
        ({}, {}, 0),
        ({"ipv6": True}, {}, 3),
        ({}, {"settings": Settings(reserved_enis=1)}, 3),
        ({}, {"daemons": (b.daemon("calico-node"),)}, 3),
        ({}, {"daemons": (turned_off(b.daemon("aws-node")), b.daemon("cilium"))}, 3),
    ],
    ids=["VPC CNI", "unknown", "IPv6", "custom networking", "overlay", "VPC CNI turned off"],
)
def test_a_subnet_is_charged_for_pods_only_if_they_take_its_addresses(supply, given, nodes):
    small = b.class_supply(subnets=(Subnet("subnet-a", b.ZONE_A, 3),), **supply)
    pods = b.pods(4, anti_affinities=(b.affinity("kubernetes.io/hostname", "web"),))
    situation = b.situation(pods, supply=Supply({"default": small}), **given)
    assert len(plan(situation).launches) == nodes
