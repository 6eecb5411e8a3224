"""Each fault of the sandbox has its effect while it is on, and none once it is off."""

import base64

import pytest
from botocore.exceptions import ClientError

from dunnage.kube.reader import Reader
from dunnage.kube.transport import KubeError
from dunnage_sandbox import manifests
from dunnage_sandbox.account.account import Account, document_of
from dunnage_sandbox.account.fleet import TypePolicy
from dunnage_sandbox.account.machines import Impairment
from dunnage_sandbox.cluster.reading import (
    has_condition,
    is_terminating,
    labels_of,
    node_of,
    taints_of,
)
from dunnage_sandbox.gates import Call, through
from dunnage_sandbox.joining import Boot
from dunnage_sandbox.timeline import Timeline
from dunnage_sandbox.world import World

ZONE_A, ZONE_B = "us-east-1a", "us-east-1b"
USER_DATA = '[settings.kubernetes]\ncluster-name = "demo"\n'
BY_TAG = {"Filters": [{"Name": "tag:team", "Values": ["web"]}]}


@pytest.fixture
def world():
    """A world in which no function runs, so that the test alone launches instances."""
    clock = Timeline()
    account = Account(clock, document_of(["m5.xlarge", "c5.xlarge", "g4dn.xlarge"]))
    world = World(clock, account, watcher=False)
    world.lambdas.invoke = lambda *_: None
    return world


def launch(world, instance_type="m5.xlarge", zone=ZONE_A, user_data=USER_DATA):
    template = {"ImageId": "ami-1", "UserData": base64.b64encode(user_data.encode()).decode()}
    subnet = world.account.network.subnet_in(zone).id
    return world.ec2.launch(instance_type, subnet, template, {"team": "web"})


def ready_nodes(world):
    return {n["metadata"]["name"] for n in world.cluster.nodes if has_condition(n, "Ready")}


def error_code(call, **request):
    with pytest.raises(ClientError) as caught:
        call(**request)
    return caught.value.response["Error"]["Code"]


@pytest.mark.parametrize(
    "boot",
    [
        Boot(taints=["agent=busy:NoSchedule"]),
        Boot(cordoned=True),
        Boot(short={"cpu": "1"}),
        Boot(short={"nvidia.com/gpu": "1"}),
        Boot(labels={"kubernetes.io/os": None}),
        Boot(labels={"kubernetes.io/os": "other"}),
        Boot(gpus_after=None),
        Boot(static_pod={"cpu": "1"}),
        Boot(karpenter_taint="beside"),
    ],
)
def test_a_useless_node_turns_ready_and_only_a_sound_one_takes_the_pod(world, boot):
    needs = {"requests": {"nvidia.com/gpu": "1"}, "nodeSelector": {"kubernetes.io/os": "linux"}}
    world.cluster.apply(manifests.pod("web", cpu="3", **needs))
    world.kubelets.boot = lambda _: boot
    useless = launch(world, "g4dn.xlarge")
    world.run(600)
    assert ready_nodes(world) == {useless.name}
    assert world.cluster.pending
    world.kubelets.boot = lambda _: Boot()
    sound = launch(world, "g4dn.xlarge")
    world.run(60)
    assert node_of(world.cluster.store["pods"]["default/web"]) == sound.name


def test_an_extra_taint_is_lifted_that_long_after_ready(world):
    world.kubelets.boot = lambda _: Boot(taints=["agent:NoSchedule"], taints_lifted_after=45)
    world.cluster.apply(manifests.pod("web"))
    launch(world)
    assert world.run_until(lambda: ready_nodes(world))
    world.run(44)
    assert world.cluster.pending
    world.run(2)
    assert not world.cluster.pending


def test_an_agent_keeps_restoring_labels(world):
    world.kubelets.boot = lambda _: Boot(labels={"team": None, "tier": "b"})
    launch(world)
    for _ in range(2):
        world.run(60)
        patch = {"metadata": {"labels": {"team": "web", "tier": "a"}}}
        world.cluster.store.patch(world.cluster.nodes[0], patch)
        world.run(0)
        labels = labels_of(world.cluster.nodes[0])
        assert (labels.get("team"), labels["tier"]) == (None, "b")


def test_user_data_may_register_karpenters_taint_instead_of_ours(world):
    world.kubelets.boot = lambda _: Boot(karpenter_taint="instead")
    launch(world, user_data=USER_DATA + 'node-taints = {"dunnage/unregistered" = ":NoExecute"}')
    world.run(60)
    assert [t["key"] for t in taints_of(world.cluster.nodes[0])] == ["karpenter.sh/unregistered"]


def test_reserved_cpus_replace_the_other_cpu_reservations(world):
    launch(world, user_data=USER_DATA + 'reserved-cpus = "0-1,3"')
    world.run(60)
    assert world.cluster.nodes[0]["status"]["allocatable"]["cpu"] == "1"


def test_the_scheduler_refuses_chosen_pods_on_chosen_nodes(world):
    first, second = launch(world), launch(world)
    world.cluster.refuse("nowhere")
    world.cluster.refuse("picky", on=lambda node: node["metadata"]["name"] == first.name)
    world.cluster.apply(manifests.pod("nowhere"), manifests.deployment("picky", 2))
    world.run(60)
    assert sorted(map(node_of, world.cluster.pods)) == ["", second.name, second.name]
    (condition,) = world.cluster.pending[0]["status"]["conditions"]
    assert condition["lastTransitionTime"]
    assert "nodes are available" in condition["message"]
    world.cluster.nominate("default/nowhere", first.name)
    assert [pod.name for pod in Reader(world.cluster.api).incoming(first.name)] == ["nowhere"]
    world.cluster.stop_refusing()
    world.run(1)
    assert not world.cluster.pending


def test_a_dead_zone_loses_its_nodes_and_pods_until_it_recovers(world):
    old = launch(world)
    world.cluster.apply(manifests.stateful_set("db", 1))
    world.run(60)
    world.kubelets.fail_zone(ZONE_A)
    new, elsewhere = launch(world), launch(world, zone=ZONE_B)
    world.run(330)
    assert ready_nodes(world) == {elsewhere.name}
    assert not is_terminating(world.cluster.pods[0])
    world.run(600)
    (stuck,) = world.cluster.pods
    assert is_terminating(stuck)
    world.kubelets.recover_zone(ZONE_A)
    world.run(30)
    assert ready_nodes(world) == {old.name, new.name, elsewhere.name}
    (back,) = world.cluster.pods
    assert (back["metadata"]["name"], back["status"]["phase"]) == ("db-0", "Running")
    assert back["metadata"]["uid"] != stuck["metadata"]["uid"]


def test_a_family_never_joins(world):
    world.kubelets.never_join.add("c5.*")
    _, sound = launch(world, "c5.xlarge"), launch(world)
    world.run(600)
    assert ready_nodes(world) == {sound.name}


def test_ec2_omits_an_impaired_zone_or_fails(world):
    def listed(**request):
        groups = world.ec2.describe_instances(**request)["Reservations"]
        return [group["Instances"][0]["InstanceId"] for group in groups]

    def in_zone(zone):
        return {"Filters": [*BY_TAG["Filters"], {"Name": "availability-zone", "Values": [zone]}]}

    impaired, well = launch(world).id, launch(world, zone=ZONE_B).id
    world.run(20)
    world.ec2.impaired[ZONE_A] = Impairment()
    assert listed(**BY_TAG) == [well]
    assert listed(InstanceIds=[impaired]) == listed(**in_zone(ZONE_A)) == [impaired]
    assert error_code(listed, InstanceIds=["i-0"]) == "InvalidInstanceID.NotFound"
    world.ec2.impaired[ZONE_A] = Impairment("fail", "fail", "fail", "fail")
    for request in (BY_TAG, in_zone(ZONE_A), {"InstanceIds": [well, impaired]}):
        assert error_code(listed, **request) == "Unavailable"
    assert listed(InstanceIds=[well]) == listed(**in_zone(ZONE_B)) == [well]
    assert error_code(world.ec2.terminate_instances, InstanceIds=[impaired]) == "Unavailable"
    world.ec2.impaired.clear()
    world.ec2.terminate_instances(InstanceIds=[impaired])
    world.run(5)
    (group,) = world.ec2.describe_instances(InstanceIds=[impaired])["Reservations"]
    assert group["Instances"][0]["StateReason"]["Code"] == "Client.UserInitiatedShutdown"


def first_request(capacity_type):
    """Returns a world and the request that Dunnage made in it, for c5.xlarge and then m5.xlarge."""
    clock = Timeline()
    world = World(clock, Account(clock, document_of(["m5.xlarge", "c5.xlarge"])), watcher=False)
    allowed = {"karpenter.sh/capacity-type": [capacity_type]}
    world.configure([manifests.node_pool(allowed=allowed), manifests.node_class()])
    world.cluster.apply(manifests.pod("web"))
    assert world.run_until(lambda: world.account.fleet.requests)
    return world.account.fleet, world.account.fleet.requests[0] | {"ClientToken": "again"}


@pytest.mark.parametrize(("manner", "launched"), [("skip", ["m5.xlarge"]), ("stop", [])])
def test_fleet_reports_a_denied_type_and_goes_on_or_stops(manner, launched):
    fleet, request = first_request("on-demand")
    fleet.policy = TypePolicy(allowed=["m*"], manner=manner)
    reply = fleet.create_fleet(**request)
    assert {error["ErrorCode"] for error in reply["Errors"]} == {"UnauthorizedOperation"}
    assert [group["InstanceType"] for group in reply["Instances"]] == launched


def test_fleet_refuses_a_whole_call_that_names_a_denied_type():
    fleet, request = first_request("on-demand")
    fleet.policy = TypePolicy(denied=["m5.*"], manner="refuse")
    assert error_code(fleet.create_fleet, **request) == "UnauthorizedOperation"
    fleet.policy = TypePolicy()
    assert fleet.create_fleet(**request)["Instances"]


def test_spot_needs_its_service_role():
    fleet, request = first_request("spot")
    fleet.has_spot_role = False
    reply = fleet.create_fleet(**request)
    assert not reply["Instances"]
    assert "ServiceLinkedRole" in reply["Errors"][0]["ErrorCode"]


CALLS = {
    "read node": ("kubernetes", "GET", {"path": "/api/v1/nodes/a"}),
    "patch node": ("kubernetes", "PATCH", {"path": "/api/v1/nodes/a"}),
    "evict": ("kubernetes", "POST", {"path": "/api/v1/namespaces/a/pods/b/eviction"}),
    "query": ("dynamodb", "query", {}),
    "list": ("ec2", "describe_instances", {}),
    "launch": ("ec2", "create_fleet", {}),
}


@pytest.mark.parametrize(
    ("service", "expected"),
    [
        ("kubernetes", {"read node", "patch node", "evict"}),
        ("node writes", {"patch node"}),
        ("dynamodb", {"query"}),
        ("ec2", {"list", "launch"}),
        ("create_fleet", {"launch"}),
    ],
)
def test_an_outage_fails_the_calls_to_its_service_for_its_time(world, service, expected):
    def failing():
        for name, call in CALLS.items():
            try:
                through(world.gates, Call(invocation, *call), dict)
            except (ClientError, KubeError):
                yield name

    invocation = type(world.lambdas).invoke(world.lambdas, "watcher")
    invocation.task = world.clock.spawn(lambda: None)
    world.lambdas.tolerate = lambda _: True
    world.outages.begin(service, 100)
    world.run(99)
    assert set(failing()) == expected
    world.run(2)
    assert not set(failing())


def test_nodes_join_shortly_after_the_api_server_returns(world):
    world.outages.begin("kubernetes")
    world.cluster.apply(manifests.deployment("web", 1))
    machine = launch(world)
    world.run(1800)
    assert not world.cluster.nodes + world.cluster.pods
    world.outages.end()
    world.run(35)
    assert list(map(node_of, world.cluster.pods)) == [machine.name]


def test_a_finished_pod_says_when_it_finished(world):
    machine = launch(world)
    world.cluster.apply(manifests.job("short", runs_for=20), manifests.pod("long"))
    assert world.run_until(lambda: len(world.cluster.store["pods"]) > len(world.cluster.pods))
    reader = Reader(world.cluster.api)
    cluster = reader.cluster(reader.nodes())
    assert [pod.name for pod in cluster.pods] == ["long"]
    assert cluster.last_finished == {machine.name: world.clock.now().replace(microsecond=0)}
