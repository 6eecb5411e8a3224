"""Disks and allocatable, as whole plans use them."""

from dataclasses import replace

import pytest

from dunnage.kube.manifests import cluster_from
from dunnage.model.configuration import Settings
from dunnage.model.plan import Obstacle
from dunnage.model.quantity import GIB, MIB
from dunnage.model.resources import PODS, STORAGE
from dunnage.model.supply import Build
from dunnage.model.taints import Taint, Toleration
from dunnage.planning.provisioning import Provisioner
from tests.builders import catalog, daemon, instance_type, pod, pods, pool, situation
from tests.kube import builders as raw
from tests.storage.builders import a_class, mappings

FIVE_VOLUMES = mappings(xvda=2, xvdb=18, xvde=20, xvdf=20, xvdg=20)
PLAIN = a_class()


def plan(waiting, node_class=PLAIN, observed=None, **fields):
    given = situation(waiting, classes=[node_class], **fields)
    return Provisioner(replace(given, supply=replace(given.supply, observed=observed or {}))).plan()


def disks(planned):
    assert not planned.unplaced
    return sorted(launch.planned.disk.filesystem_gib for launch in planned.launches)


def types(planned):
    assert not planned.unplaced
    return sorted(launch.planned.instance_type.name for launch in planned.launches)


def only(name, vcpus, gib):
    return catalog({instance_type(name, vcpus, gib): 1.0})


@pytest.mark.parametrize(("aggregate", "expected"), [("External", [78]), ("None", [18] * 6)])
def test_volumes_that_the_user_stripes_are_counted_together(aggregate, expected):
    node_class = a_class("Bottlerocket", FIVE_VOLUMES, {"aggregate": aggregate, "sizing": "Fixed"})
    assert disks(plan(pods(6, cpu="100m", memory="128Mi", storage="10Gi"), node_class)) == expected


def test_each_alternative_of_one_launch_gets_the_disk_for_its_own_size():
    by_cpu = a_class(storage={"base": "20Gi", "perCPU": "10Gi"})
    assert disks(plan([pod(cpu="15")], by_cpu)) == [180]
    (small,) = plan([pod()], by_cpu, pools=[pool(capacity_types=["spot"])]).launches
    sizes = {option.instance_type.vcpus: option.disk.filesystem_gib for option in small.options}
    assert small.planned.disk.filesystem_gib == 40
    assert len(sizes) > 1
    assert sizes == {vcpus: 20 + 10 * vcpus for vcpus in sizes}


@pytest.mark.parametrize(("asked", "least"), [(48, 55), (100, 113), (500, 557)])
def test_a_class_with_no_disk_settings_holds_a_large_request_with_headroom(asked, least):
    (launch,) = plan([pod(storage=f"{asked}Gi")]).launches
    assert launch.node.allocatable[STORAGE] >= asked * GIB
    assert launch.planned.disk.filesystem_gib >= least + 10


@pytest.mark.parametrize(
    ("volumes", "storage", "asked", "figures"),
    [
        ([], {"sizing": "Fixed"}, "500Gi", ["fixed at 20Gi", "offers 17Gi"]),
        ([], {"max": "400Gi"}, "500Gi", ["may grow to 400Gi", "offers 350Gi"]),
        (mappings(xvda=50), {"sizing": "Fixed"}, "48Gi", ["fixed at 50Gi", "offers 44Gi"]),
    ],
)
def test_a_request_that_no_disk_holds_buys_nothing_and_is_told_why(
    volumes, storage, asked, figures
):
    planned = plan([pod(storage=asked)], a_class(volumes=volumes, storage=storage))
    (left,) = planned.unplaced
    assert (planned.launches, left.reason) == ((), Obstacle.TOO_LARGE)
    for figure in (asked, *figures):
        assert figure in left.message


def test_local_disks_serve_the_pods_that_they_hold_and_ebs_the_rest():
    local = instance_type("m5d.large", 2, 8, local_disks=1, local_gb=150)
    both = catalog({local: 0.1, instance_type("m5.large", 2, 8): 0.096})
    either = a_class(instanceStorePolicy="RAID0")
    assert types(plan([pod(storage="100Gi")], either, catalog=both)) == ["m5d.large"]
    assert types(plan([pod(storage="200Gi")], either, catalog=both)) == ["m5.large"]


@pytest.mark.parametrize(("images", "expected"), [(["a", "a"], [32]), (["a", "b"], [56])])
def test_each_distinct_image_counts_once_a_node(images, expected):
    waiting = [
        pod(f"job-{index}", f"{index + 1}00m", images=(name,)) for index, name in enumerate(images)
    ]
    assert disks(plan(waiting, image_sizes={"a": 20 * GIB, "b": 20 * GIB})) == expected


def test_an_annotated_image_counts_once_for_all_replicas():
    assert disks(plan(pods(2, cpu="100m", images=("a",), image_bytes=20 * GIB))) == [32]


def test_daemons_storage_is_part_of_the_disk():
    assert disks(plan([pod(storage="8Gi")])) == [20]
    assert disks(plan([pod(storage="8Gi")], daemons=(daemon(storage="9Gi"),))) == [32]


def test_observed_memory_brings_back_what_the_estimate_hid_on_a_huge_type():
    waiting = pods(4, cpu="31", memory="240000Mi")
    given = {"catalog": only("r6i.32xlarge", 128, 1024), "daemons": (daemon(memory="10Gi"),)}
    observed = {Build(PLAIN.digest, "r6i.32xlarge", ""): 1007423 * MIB}
    assert len(types(plan(waiting, **given))) == 2
    assert len(types(plan(waiting, observed=observed, **given))) == 1


def test_requests_that_a_limit_range_gives_a_daemon_take_room():
    agent = raw.workload("DaemonSet", template={"containers": [raw.container()]})
    limits = {"limits": [{"type": "Container", "defaultRequest": {"cpu": "1"}}]}
    daemons = cluster_from([agent, raw.thing("LimitRange", "usual", spec=limits)]).daemons
    assert types(plan([pod(cpu="15")], daemons=daemons)) == ["m5.8xlarge"]


@pytest.mark.parametrize(("cpu", "kind"), [("1630m", "c5.large"), ("1631m", "c5.xlarge")])
def test_only_daemons_that_tolerate_a_pools_taint_take_room(cpu, kind):
    anything = (Toleration(operator="Exists"),)
    daemons = (daemon("x", "300m", tolerations=anything), daemon("y", "1"))
    tainted = [pool(taints=(Taint("team", "NoSchedule"),))]
    assert types(plan([pod(cpu=cpu, tolerations=anything)], pools=tainted, daemons=daemons)) == [
        kind
    ]


def test_an_init_container_after_a_sidecar_needs_the_larger_node():
    sidecar, setup = (
        raw.container("1", "proxy", restartPolicy="Always"),
        raw.container("3", "setup"),
    )

    def node_for(*order):
        manifest = raw.pod(initContainers=list(order), containers=[raw.container("2.5")])
        return types(plan(cluster_from([manifest]).pods))

    assert (node_for(sidecar, setup), node_for(setup, sidecar)) == (["m5.2xlarge"], ["c5.xlarge"])


def test_a_reserved_interface_costs_pod_slots_in_both_the_plan_and_kubelet():
    tiny = pods(25, cpu="10m", memory="10Mi")
    planned = plan(tiny, catalog=only("m5.large", 2, 8), settings=Settings(reserved_enis=1))
    slots = [
        (launch.node.allocatable[PODS], launch.planned.kubelet.max_pods)
        for launch in planned.launches
    ]
    assert slots == [(20, 20)] * 2
