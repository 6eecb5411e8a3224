"""`dunnage doctor` on broken set-ups, and the probe of `--launch`."""

import pytest

from dunnage.ledger.ledger import Ledger
from dunnage.ledger.status import read_status
from dunnage.model.labels import INSTANCE_TYPE
from dunnage_cli import deployment
from dunnage_sandbox import manifests as m
from dunnage_sandbox.dynamodb.client import refusal
from dunnage_sandbox.setups import BROKEN
from dunnage_sandbox.stack import Stack
from dunnage_sandbox.timeline import Killed
from tests.aws.builders import failing
from tests.cli.running import typing
from tests.controllers.worlds import after, configure, meddle, peak, slots, world_of

SHADOW = m.settings(mode="Shadow")
LAUNCH = ("doctor", "--launch", "-o", "json")


@pytest.fixture
def world():
    return world_of(types=("m5.large", "m5.xlarge"))


@pytest.fixture(autouse=True)
def stack(world, dunnage, monkeypatch):
    stack = Stack(world)
    monkeypatch.setattr(deployment, "reach", lambda _: stack.operator())
    world.run(5)
    return stack


def failures(report):
    return {row["check"]: row["detail"] for row in report if row["verdict"] == "failed"}


def assert_nothing_is_left(world):
    assert (world.ec2.live(), slots(world), dict(world.cluster.store["nodes"])) == ([], 0, {})


def during_the_probe(world, monkeypatch, poll, act):
    """Calls `act` in place of one of the command's wake-ups, counted from 0."""
    real, made = deployment.Deployment.wake, []

    def wake(self, why):
        made.append(why)
        return act() if len(made) == poll + 1 else real(self, why)

    monkeypatch.setattr(deployment.Deployment, "wake", wake)


@pytest.mark.parametrize("others", [(), (SHADOW,)], ids=["Active", "Shadow"])
def test_a_healthy_stack_takes_one_node_through_every_step(world, dunnage, others):
    striped = m.node_class(ephemeralStorage={"aggregate": "RAID0", "stripes": 2})
    tainted = m.node_pool(node={"taints": [{"key": "team", "effect": "NoSchedule"}]})
    configure(world, striped, tainted, *others)

    ran = dunnage(*LAUNCH)

    steps = [row["check"].split()[1] for row in ran.json if row["check"].startswith("probe")]
    assert " ".join(steps) == "launch join ready room disk RAID labels taints termination"
    assert "one on-demand m5.large of pool default" in ran.err
    assert len(world.ec2.machines) == 1
    assert_nothing_is_left(world)


@pytest.mark.parametrize("others", [(), (SHADOW,)], ids=["Active", "Shadow"])
def test_dry_runs_are_the_reconcilers_own_and_launch_nothing(world, dunnage, others):
    world.account.add_role("AWSServiceRoleForEC2Spot")
    both = m.node_pool(allowed={"karpenter.sh/capacity-type": ["spot", "on-demand"]})
    configure(world, both, m.settings(limits={"nodes": 0}) if not others else SHADOW)
    calls = []
    world.gates.append(lambda call, send: calls.append(call) or send())

    assert "EC2 accepts on-demand m5.large and spot m5.large" in " ".join(
        dunnage("doctor").out.split()
    )

    dry = [(call.function, call.operation) for call in calls if call.arguments.get("DryRun")]
    assert dry == [("reconciler", "create_fleet"), ("reconciler", "run_instances")] * 2
    assert not world.ec2.machines


CAUSES = {
    "no-node-access-entry": ("class default role", "has no access entry"),
    "no-function-access-entry": ("reconciler access entry", "has none"),
    "missing-rbac": ("reconciler RBAC", "may not create pods/eviction"),
    "private-endpoint": ("endpoint", "deploy with VpcId"),
    "unlisted-key": ("class default keys", "add it to VolumeKeyArns"),
    "unlisted-parameter": ("class default parameters", "add it to ImageParameterArns"),
    "denied-launches": ("class default dry run", "a policy denies the reconciler's role"),
    "full-subnets": ("class default selectors", "every subnet is full"),
    "used-up-quota": ("pool default quota", "the quota is used up: 0 of 0 on-demand Standard"),
    "no-spot-role": ("spot role", "CreateSpotServiceRole=true"),
    "denied-key": ("probe join", "a volume's KMS key"),
    "unreachable-api-server": ("probe join", "cannot reach the API server"),
    "failing-raid-script": ("probe RAID", "the RAID script failed"),
    "no-network-plugin": ("probe ready", "it is NotReady; check the network plugin"),
    "less-room": ("probe room", "1430m cpu, not the planned 1930m"),
    "smaller-disk": ("probe disk", "ephemeral-storage, not the planned"),
    "removed-label": ("probe labels", "karpenter.sh/capacity-type is missing"),
    "unlisted-taint": ("probe taints", "example.com/agent-not-ready:NoSchedule"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_set_up_is_named_within_80_columns(world, stack, dunnage, name):
    check, cause = CAUSES[name]
    BROKEN[name](stack)

    ran = dunnage("doctor", *["--launch"] * check.startswith("probe"), status=1)

    first_failure = " ".join(ran.out.partition("failed   ")[2].split())
    assert first_failure.startswith(f"{check}: ")
    assert cause in first_failure.partition(" ok ")[0]
    assert max(map(len, (ran.out + ran.err).splitlines())) <= 80
    assert_nothing_is_left(world)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("full-subnets", "are full"),
        ("used-up-quota", "a quota is used up"),
        ("no-spot-role", "lacks the spot role"),
        ("denied-launches", "a policy denies"),
        ("private-endpoint", "cannot check the caps"),
    ],
)
def test_a_launch_that_cannot_be_made_is_the_step_that_fails(world, stack, dunnage, name, cause):
    BROKEN[name](stack)
    assert cause in failures(dunnage(*LAUNCH, status=1).json)["probe launch"]
    assert not world.ec2.machines


def test_a_failure_shows_the_consoles_last_lines_as_text(world, stack, dunnage):
    BROKEN["failing-raid-script"](stack)
    lines = [*map(str, range(50)), "\x1b[31mred\x1b[0m\x07", "dunnage-raid0: no volume"]
    world.account.diagnostics.console = lambda _: lines

    out = dunnage("doctor", "--launch", status=1).out

    assert "| 49\n         | red\\x07\n         | dunnage-raid0: no volume" in out
    assert "| 30\n" not in out


def test_a_console_that_cannot_be_read_does_not_hide_the_failure(world, stack, dunnage):
    BROKEN["less-room"](stack)
    denied = refusal("get_console_output", "UnauthorizedOperation", "no", status=403)
    world.account.layer["ec2"]["get_console_output"] = failing(denied)

    (row,) = (row for row in dunnage(*LAUNCH, status=1).json if "console" in row)

    assert (row["check"], "cannot read its console" in row["console"][0]) == ("probe room", True)


def test_a_terminal_is_told_the_cost_and_asked_first(world, dunnage, monkeypatch):
    typing(monkeypatch, "\n")
    assert "at $0.098 an" in dunnage("doctor", "--launch", status=1).err
    world.run(120)
    assert not world.ec2.machines


@pytest.mark.parametrize("arguments", [("--pool", "default"), ("--launch", "--pool", "defualt")])
def test_a_pool_that_would_be_ignored_or_is_unknown_is_refused(dunnage, arguments):
    assert "pool" in dunnage("doctor", *arguments, status=2).err


def test_the_probe_keeps_within_the_caps(world, dunnage, monkeypatch):
    capped = m.settings(limits={"nodes": 0})
    during_the_probe(world, monkeypatch, 0, lambda: configure(world, capped))
    for _ in ("the reconciler refuses", "the command does"):
        assert "leave no slot" in failures(dunnage(*LAUNCH, status=1).json)["probe launch"]
    assert not world.ec2.machines


@pytest.mark.parametrize("activity", ["launches", "removals"])
def test_nothing_is_launched_under_a_pause(world, dunnage, activity):
    dunnage("pause", activity)
    assert "paused" in failures(dunnage(*LAUNCH, status=1).json)["probe launch"]
    assert not world.ec2.machines


def test_pods_neither_wait_for_the_probe_nor_land_on_it(world, dunnage, monkeypatch):
    world.cluster.apply(m.daemon_set("agent"))
    during_the_probe(world, monkeypatch, 1, lambda: world.cluster.apply(m.pod("web")))

    dunnage(*LAUNCH)

    probe, other = world.ec2.machines.values()
    assert (other.launched_at - probe.launched_at).seconds < 30
    assert world.cluster.store["pods"]["default/web"]["spec"]["nodeName"] == other.name


def test_the_probe_is_no_replica_of_a_static_pool(world, dunnage):
    configure(world, m.node_pool(replicas=1, allowed={INSTANCE_TYPE: ["m5.large"]}))
    world.run(180)
    (replica,) = world.ec2.live()
    dunnage(*LAUNCH)
    assert (world.ec2.live(), len(world.ec2.machines)) == ([replica], 2)


class _Dead(BaseException):
    """The command's process is gone, and can clean nothing up."""


@pytest.mark.parametrize("others", [(), (SHADOW,)], ids=["Active", "Shadow"])
@pytest.mark.parametrize("poll", [0, 1, 4, 6, 10])
def test_a_command_that_is_killed_leaves_no_instance(world, dunnage, monkeypatch, poll, others):
    def die(*_):
        monkeypatch.setattr("dunnage.ledger.diagnostics.Diagnostics.withdraw", die)
        raise _Dead

    configure(world, *others)
    during_the_probe(world, monkeypatch, poll, die)
    with pytest.raises(_Dead):
        dunnage(*LAUNCH)
    world.run(240)

    assert len(world.ec2.machines) == 1
    assert_nothing_is_left(world)


def test_an_interrupted_command_has_the_node_ended_at_once(world, dunnage, monkeypatch):
    during_the_probe(world, monkeypatch, 2, failing(KeyboardInterrupt()))
    assert "The reconciler terminates the node" in dunnage("doctor", "--launch", status=130).err
    world.run(30)
    assert (len(world.ec2.machines), world.ec2.live()) == (1, [])


@pytest.mark.parametrize(
    "operation", ["transact_write_items", "create_fleet", "PATCH", "terminate_instances"]
)
def test_a_reconciler_that_is_killed_buys_one_node_and_ends_it(world, dunnage, operation):
    most = peak(world)

    def spare_dry_runs(call, send):
        if call.operation == operation and not call.arguments.get("DryRun"):
            world.gates.remove(spare_dry_runs)
            return after(Killed())(send)
        return send()

    world.gates.append(spare_dry_runs)
    dunnage(*LAUNCH)

    assert any(call.outcome == "killed" for call in world.lambdas.invocations)
    assert (most, len(world.ec2.machines)) == ([1], 1)
    assert_nothing_is_left(world)


def test_a_termination_that_has_no_effect_is_not_called_done(world, dunnage):
    meddle(world, "terminate_instances", lambda _: {"TerminatingInstances": []}, times=1000)
    assert "runs on" in failures(dunnage(*LAUNCH, status=1).json)["probe termination"]
    assert Ledger(world.table).claims


def test_a_request_that_nobody_waits_for_buys_nothing(world, dunnage):
    world.lambdas.delays = lambda *_: ()
    assert "gave no answer" in failures(dunnage(*LAUNCH, status=1).json)["probe launch"]
    world.lambdas.delays = lambda *_: (0.1,)
    world.run(120)
    assert not world.ec2.machines


def test_a_right_is_missed_only_under_the_setting_that_needs_it(world, stack, dunnage):
    stack.withheld |= {("dunnage:reconciler", "patch", "pods")}
    stack.has_admission_policy = False
    dunnage("doctor")
    configure(world, m.settings(placement="Guided"))
    found = failures(dunnage("doctor", "-o", "json", status=1).json)
    assert list(found) == ["reconciler RBAC"]
    assert "may not patch pods" in found["reconciler RBAC"]


def test_a_right_to_patch_pods_that_no_policy_confines_is_a_failure(stack, dunnage):
    stack.has_admission_policy = False
    assert (
        "admission policy"
        in failures(dunnage("doctor", "-o", "json", status=1).json)["reconciler RBAC"]
    )


def test_a_quota_counts_other_peoples_instances(world, dunnage):
    account = world.account
    template = {"ImageId": account.images.add("theirs")}
    for _ in range(5):
        world.ec2.launch("m5.xlarge", next(iter(account.network.subnets)), template, {})
    account.market.quotas["on-demand"] = 22
    world.run(5)
    assert "warning  pool default quota: 20 of 22 on-demand Standard" in dunnage("doctor").out


def test_the_probe_works_through_the_quick_passes_of_a_large_cluster(world, dunnage, monkeypatch):
    monkeypatch.setattr("dunnage.controllers.situation._LARGE_FROM_PODS", -1)
    configure(world, m.settings(placement="Guided"))
    world.run(70)
    assert read_status(world.table).is_large

    dunnage(*LAUNCH)

    assert (len(world.ec2.machines), world.ec2.live(), slots(world)) == (1, [], 0)


def test_a_karpenter_that_still_runs_is_named_if_pools_come_from_the_cluster(world, dunnage):
    karpenter = m.deployment("karpenter", 1)
    karpenter["metadata"]["labels"] = {"app.kubernetes.io/name": "karpenter"}
    karpenter["status"] = {"replicas": 1, "readyReplicas": 1}
    world.configure([m.settings(source="Cluster")])
    world.cluster.apply(karpenter, m.node_pool())
    assert "stop Karpenter" in failures(dunnage("doctor", "-o", "json", status=1).json)["Karpenter"]
    world.configure([m.settings(source="Cluster", mode="Shadow")])
    assert "warning  Karpenter: " in dunnage("doctor").out


def test_a_node_that_joins_on_its_root_volume_fails_the_raid_step(world, dunnage, monkeypatch):
    configure(world, m.node_class(ephemeralStorage={"aggregate": "RAID0", "stripes": 2}))
    monkeypatch.setattr("dunnage_sandbox.kubelet._filesystem", lambda *_: 8 * 2**30)
    assert "the array was not built" in failures(dunnage(*LAUNCH, status=1).json)["probe RAID"]


def test_a_keys_arn_is_printed_whole(world, stack, dunnage):
    BROKEN["unlisted-key"](stack)
    lines = dunnage("doctor", status=1).out.splitlines()
    assert any(world.account.diagnostics.default_key in line for line in lines)
