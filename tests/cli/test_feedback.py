"""Nodes that do not do their job, as `status`, `explain` and the alarms' metrics show them."""

from datetime import datetime, timedelta

import pytest

from dunnage.ledger.feedback import Feedback
from dunnage.model.blame import Suspect, Trait
from dunnage_sandbox import manifests
from dunnage_sandbox.account.fleet import TypePolicy
from dunnage_sandbox.joining import Boot
from tests.cli.running import cut_off_kubernetes
from tests.controllers.worlds import ZONE_A, configure, metric, runs_all, told, world_of
from tests.stack.stacks import Stack

TAINT = "agent/not-ready=true:NoSchedule"


@pytest.fixture
def world():
    return world_of()


def status(dunnage):
    return dunnage("status", "-o", "json").json


def explained(dunnage, subject):
    return dunnage("explain", subject, "-o", "json").json


def is_breached(world, name):
    """Returns whether any value of an alarm's metric has been above the alarm's threshold."""
    alarm = Stack().resources[f"{name}Alarm"]
    assert alarm["ComparisonOperator"] == "GreaterThanThreshold"
    return max(metric(world, alarm["MetricName"]), default=0) > alarm["Threshold"]


def fail_web(world, boot):
    """Runs until nodes that boot in this way have put `web` into a back-off."""
    world.kubelets.boot = lambda _: boot
    world.cluster.apply(manifests.deployment("web", 1))
    for _ in range(30):
        world.run(60)
        if is_breached(world, "BackingOff"):
            return
    pytest.fail("no back-off began")


def test_a_taint_that_is_never_lifted_is_named_everywhere_with_its_remedy(world, dunnage):
    fail_web(world, Boot(taints=[TAINT]))

    report, pod = status(dunnage), explained(dunnage, "web-0")

    (backoff,) = report["backoffs"]
    assert (backoff["cause"], backoff["example"]) == ("UnexpectedTaint", "default/web-0")
    assert any("UnexpectedTaint" in problem for problem in report["problems"])
    assert (report["backedOffPods"], pod["verdict"], pod["backoffs"]) == (
        1,
        "BackingOff",
        [backoff],
    )
    trial = f"{datetime.fromisoformat(backoff['nextTrial']):%H:%M} UTC"
    for shown in (dunnage("status").out, dunnage("explain", "web-0").out):
        assert [text in shown for text in (TAINT, "startupTaints", trial)] == [True] * 3
    assert TAINT in dunnage("explain", next(iter(world.ec2.machines))).out
    assert TAINT in told(world, "DeliveryFailed")["web-0"]
    assert is_breached(world, "DeliveryFailed")


def test_the_trial_comes_when_it_was_said_to_and_ends_the_back_off(world, services, dunnage):
    fail_web(world, Boot(taints=[TAINT]))
    world.kubelets.boot = lambda _: Boot()
    launches = len(world.ec2.machines)
    trial_at = datetime.fromisoformat(status(dunnage)["backoffs"][0]["nextTrial"])

    world.run((trial_at - world.clock.now()).total_seconds() - 1)
    assert len(world.ec2.machines) == launches
    assert world.run_until(lambda: len(world.ec2.machines) > launches, within=62)
    world.run(1)

    shown = dunnage("status").out
    assert "is a trial node that has yet to take the 1 pod" in shown
    assert "a trial node is under way" in shown
    assert runs_all(world)
    world.run(120)
    assert (status(dunnage)["backoffs"], status(dunnage)["problems"]) == ([], [])


def test_a_back_off_shows_without_the_cluster_and_not_once_its_pods_are_gone(
    world, services, dunnage
):
    fail_web(world, Boot(cordoned=True))
    world.cluster.scale("default/web", 0)
    world.run(1)
    assert status(dunnage)["backoffs"] == []

    cut_off_kubernetes(services)
    assert [backoff["cause"] for backoff in status(dunnage)["backoffs"]] == ["Cordoned"]


def test_a_node_that_has_yet_to_take_its_pod_has_a_deadline(world, dunnage):
    world.kubelets.boot = lambda _: Boot(taints=[TAINT])
    world.cluster.apply(manifests.deployment("web", 1))
    world.run(200)

    (node,) = status(dunnage)["nodes"]

    deadline = f"until {datetime.fromisoformat(node['delivery']['deadline']):%H:%M} UTC"
    for command in (("status",), ("explain", "web-0"), ("explain", node["name"])):
        assert deadline in dunnage(*command).out
    assert explained(dunnage, "web-0")["verdict"] == "Arriving"
    assert not is_breached(world, "DeliveryFailed")


def test_room_that_nodes_lack_is_shown_once_it_is_learned(world, dunnage):
    world.kubelets.boot = lambda _: Boot(short={"cpu": "1"})
    world.cluster.apply(manifests.deployment("web", 1, cpu="1500m"))
    assert runs_all(world, within=1200)

    (shortfall,) = status(dunnage)["shortfalls"]

    assert (shortfall["nodeClass"], shortfall["allocatable"]) == ("default", {"cpu": "1"})
    for command in (("status",), ("explain", world.cluster.pods[0]["spec"]["nodeName"])):
        assert "offer less than was estimated, by cpu 1" in dunnage(*command).out


def test_what_launches_avoid_is_shown_with_its_cause_and_its_end(world, dunnage):
    world.kubelets.never_join.add("m5.large")
    world.cluster.apply(manifests.deployment("web", 1))
    assert world.run_until(lambda: len(world.ec2.machines) == 2, within=1200)

    suspects = status(dunnage)["suspects"]

    (suspect,) = (suspect for suspect in suspects if suspect["value"] == "m5.large")
    assert explained(dunnage, "web-0")["suspects"] == suspects
    until = f"until {datetime.fromisoformat(suspect['until']):%H:%M} UTC: {suspect['why']}"
    for command in (("status",), ("explain", "web-0")):
        assert f"instance type m5.large for class default {until}" in dunnage(*command).out


def test_a_dead_zone_is_named(world, dunnage):
    zone = {"topology.kubernetes.io/zone": ZONE_A}
    world.cluster.apply(manifests.deployment("web", 3, alone=True, nodeSelector=zone))
    assert runs_all(world)
    world.run(120)
    assert not is_breached(world, "ImpairedZone")
    node = world.ec2.live()[0].name
    world.kubelets.fail_zone(ZONE_A)
    world.run(300)

    assert list(status(dunnage)["impairedZones"]) == [ZONE_A]
    assert f"Problem: zone {ZONE_A} is impaired" in dunnage("status").out
    assert f"Avoiding  zone {ZONE_A}" in dunnage("explain", node).out
    assert is_breached(world, "ImpairedZone")


def test_a_pod_that_the_scheduler_refuses_is_named_with_the_schedulers_message(world, dunnage):
    world.cluster.apply(manifests.deployment("first", 1, cpu="100m"))
    assert runs_all(world)
    world.cluster.refuse("web", on=lambda _: True)
    world.cluster.apply(manifests.deployment("web", 1, cpu="100m"))
    world.run(120)
    pod = explained(dunnage, "web-0")
    assert (pod["verdict"], pod["refusedByScheduler"]) == ("Fits", False)
    assert world.run_until(lambda: told(world, "RefusedByScheduler"))
    world.run(1)

    pod = explained(dunnage, "web-0")

    assert (pod["refusedByScheduler"], bool(pod["schedulerMessage"])) == (True, True)
    shown = dunnage("status").out
    assert "Problem: kube-scheduler refuses default/web-0" in shown
    assert pod["schedulerMessage"] in shown


def test_spot_that_is_set_aside_for_want_of_the_service_role_says_so(world, dunnage):
    configure(world, manifests.node_pool(allowed={"karpenter.sh/capacity-type": ["spot"]}))
    world.account.fleet.has_spot_role = False
    world.cluster.apply(manifests.deployment("web", 1))
    world.run(70)

    (shortage,) = status(dunnage)["shortages"]

    assert (shortage["of"], shortage["code"]) == (
        "spot",
        "AuthFailure.ServiceLinkedRoleCreationNotPermitted",
    )
    for command in (("status",), ("explain", "web-0")):
        assert "CreateSpotServiceRole=true" in dunnage(*command).out


@pytest.mark.parametrize("manner", ["skip", "stop", "refuse"])
def test_launches_that_a_policy_denies_are_a_problem_with_ec2s_code(world, dunnage, manner):
    world.account.fleet.policy = TypePolicy(denied=["*"], manner=manner)
    world.cluster.apply(manifests.deployment("web", 1))
    world.run(130)

    assert any("service control policy" in problem for problem in status(dunnage)["problems"])
    for command in (("status",), ("explain", "web-0")):
        assert "UnauthorizedOperation" in dunnage(*command).out


def test_the_last_outage_is_shown(world, dunnage):
    world.run(70)
    assert status(dunnage)["lastOutage"] is None
    world.outages.begin("kubernetes", seconds=600)
    world.run(720)

    began, ended = map(datetime.fromisoformat, status(dunnage)["lastOutage"].values())

    assert 600 <= (ended - began).total_seconds() <= 720
    assert f"outage, from {began:%H:%M} UTC to {ended:%H:%M} UTC" in dunnage("status").out


def test_an_object_that_is_set_aside_is_named_once(world, dunnage):
    limits = [{"type": "Container", "default": {"cpu": "-1"}}]
    metadata = {"name": "odd", "namespace": "default"}
    world.cluster.store.put(
        {"kind": "LimitRange", "metadata": metadata, "spec": {"limits": limits}}
    )
    world.cluster.apply(manifests.pod("large", cpu="64"))
    world.run(70)

    for report in (status(dunnage), explained(dunnage, "large")):
        assert sum("LimitRange default/odd" in problem for problem in report["problems"]) == 1
    assert is_breached(world, "SetAside")


def test_explain_foretells_each_launch_that_follows_a_failure(world, dunnage):
    world.kubelets.boot = lambda _: Boot(taints=[TAINT])
    world.cluster.apply(manifests.deployment("web", 1))
    world.run(5)
    dunnage("pause", "launches")
    assert world.run_until(lambda: told(world, "DeliveryFailed"))
    world.run(120)
    world.lambdas.delays = lambda *_: ()
    dunnage("resume")

    foretold = explained(dunnage, "web-0")
    world.lambdas.invoke("reconciler")
    world.run(5)

    first, second = world.ec2.machines.values()
    assert (second.instance_type, second.zone) != (first.instance_type, first.zone)
    assert f"{second.instance_type} in {second.zone}" in foretold["message"]


def test_hundreds_of_suspects_take_few_lines_and_are_all_in_the_json(world, dunnage):
    feedback, until = Feedback(world.table), world.clock.now() + timedelta(hours=1)
    for number in range(200):
        feedback.set_suspect(Suspect(Trait.FAMILY, f"m{number}", f"cause {number}", until=until))

    assert dunnage("status").out.count("Avoiding") == 13
    assert len(status(dunnage)["suspects"]) == 200


def test_a_drain_that_is_set_aside_is_named(world, dunnage):
    world.cluster.apply(manifests.deployment("web", 1))
    assert runs_all(world)
    world.run(70)
    (machine,) = world.ec2.live()
    world.lambdas.tolerate = lambda error: isinstance(error, OverflowError)

    def fail_evictions(call, send):
        if "eviction" in f"{call.operation} {call.arguments}":
            raise OverflowError("unforeseen")
        return send()

    world.gates.append(fail_evictions)
    dunnage("drain", machine.name)
    world.run(300)

    for report in (status(dunnage), explained(dunnage, machine.name)):
        (problem,) = report["problems"]
        assert (machine.name in problem, "OverflowError" in problem) == (True, True)
    assert is_breached(world, "SetAside")
