"""The template agrees with the code, the RBAC manifest, the sample events and the manual."""

import json
import re

import pytest
import yaml
from moto.events.models import EventPattern

from benchmarks.cost import CATALOG_EVERY_HOURS, MEMORY_MB
from dunnage.handlers.environment import Environment
from dunnage.ledger.nodes import Nodes
from dunnage.model.backoff import Cause
from dunnage.model.holdups import Holdup
from dunnage.model.plan import Obstacle
from dunnage_sandbox import manifests as m
from dunnage_sandbox.lambdas import TIMEOUTS
from tests.controllers.worlds import runs_all, world_of
from tests.stack.stacks import ACCOUNT, FUNCTIONS, REGION, ROOT, Stack, sample, template

NOTICES = ("spot-interruption", "rebalance", "state-change", "health")


def is_delivered(event):
    rules = Stack().function("interruption")["Events"].values()
    patterns = (EventPattern.load(json.dumps(rule["Properties"]["Pattern"])) for rule in rules)
    return any(pattern.matches_event(event) for pattern in patterns)


def manual_page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def with_one_node():
    world = world_of()
    world.cluster.apply(m.deployment("web", 1))
    assert runs_all(world)
    return world


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_function_has_the_timeout_and_variables_that_it_is_tested_with(function):
    deployed = Stack().function(function)
    environment = Environment.read(deployed["Environment"] | {"AWS_REGION": REGION})
    wakes = "dunnage-reconciler" if function in ("watcher", "interruption") else ""
    assert environment == Environment("demo", "dunnage-ledger", REGION, wakes)
    assert deployed["Timeout"] == TIMEOUTS[function]


@pytest.mark.parametrize("function", ["reconciler", "watcher"])
def test_a_stale_tick_is_dropped(function):
    deployed = Stack().function(function)
    at_once = {"MaximumEventAgeInSeconds": 60, "MaximumRetryAttempts": 0}
    assert deployed["EventInvokeConfig"] == at_once
    assert deployed["Events"]["Tick"]["Properties"]["RetryPolicy"] == at_once


def test_each_role_is_in_the_group_that_the_manifest_binds():
    entries = Stack().of_type("AWS::EKS::AccessEntry").values()
    groups = {
        group: entry["PrincipalArn"]
        for entry in entries
        for group in entry.get("KubernetesGroups", ())
    }
    documents = yaml.safe_load_all((ROOT / "rbac.yaml").read_text())
    bound = {subject["name"] for document in documents for subject in document.get("subjects", ())}
    assert groups == {name: Stack().function(name.split(":")[1])["Role"] for name in bound}


@pytest.mark.parametrize("name", NOTICES)
def test_a_sample_notice_passes_the_rules_and_marks_its_node(name):
    world = with_one_node()
    (instance,) = world.ec2.machines
    event = json.loads(json.dumps(sample(name)).replace("i-0123456789abcdef0", instance))
    assert is_delivered(event)
    world.lambdas.invoke("interruption", event)
    world.run(0.01)
    assert [bool(claim.notice) for claim in Nodes(world.table).live()] == [True]


@pytest.mark.parametrize(
    ("name", "detail"),
    [
        ("state-change", {"state": "pending"}),
        ("state-change", {"state": "running"}),
        ("health", {"service": "RDS"}),
        ("health", {"eventTypeCategory": "accountNotification"}),
    ],
)
def test_other_events_invoke_nothing(name, detail):
    event = sample(name)
    assert not is_delivered(event | {"detail": event["detail"] | detail})


def test_a_notice_that_fails_anywhere_is_kept():
    stack = Stack()
    function = stack.function("interruption")
    queue = function["EventInvokeConfig"]["DestinationConfig"]["OnFailure"]["Destination"]
    rules = function["Events"]
    assert {rule["Properties"]["DeadLetterConfig"]["Arn"] for rule in rules.values()} == {queue}
    allowed = stack.resources["DeadLettersPolicy"]["PolicyDocument"]["Statement"][0]
    assert len(set(allowed["Condition"]["ArnEquals"]["aws:SourceArn"])) == len(rules)


def test_the_reconcilers_timeout_is_a_parameter_within_lambdas_limit():
    parameter = template()["Parameters"]["ReconcilerTimeout"]
    assert (parameter["MinValue"], parameter["MaxValue"]) == (120, 900)
    assert Stack(ReconcilerTimeout=600).function("reconciler")["Timeout"] == 600


def test_every_alarm_tells_the_topic():
    topic = f"arn:aws:sns:{REGION}:{ACCOUNT}:pager"
    alarms = Stack(AlarmTopicArn=topic).of_type("AWS::CloudWatch::Alarm").values()
    assert {(*alarm["AlarmActions"], *alarm["OKActions"]) for alarm in alarms} == {(topic, topic)}


def test_switching_the_watcher_off_leaves_nothing_of_it():
    stack = Stack(EnableWatcher="false")
    assert "watcher" not in json.dumps([stack.resources, stack.outputs]).lower()


def test_a_given_node_role_is_used_throughout():
    stack = Stack(NodeRoleName="nodes", NodeRolePath="/eks/", ExtraNodeRoleArns="arn:a,arn:b")
    arn = f"arn:aws:iam::{ACCOUNT}:role/eks/nodes"
    assert "NodeRole" not in stack.resources
    assert stack.resources["NodeAccess"]["PrincipalArn"] == arn
    assert stack.resources["NodeInstanceProfile"]["Roles"] == ["nodes"]
    assert stack.outputs["PassableRoleArns"] == f"{arn},arn:a,arn:b"


def test_by_default_only_the_functions_that_call_kubernetes_join_the_vpc():
    stack = Stack(VpcId="vpc-1", SubnetIds="subnet-1,subnet-2", ClusterSecurityGroupId="sg-1")
    assert [name for name in FUNCTIONS if "VpcConfig" not in stack.function(name)] == ["catalog"]
    ingress = stack.resources["ClusterIngress"]
    assert (ingress["GroupId"], ingress["FromPort"], ingress["ToPort"]) == ("sg-1", 443, 443)
    groups = stack.function("watcher")["VpcConfig"]["SecurityGroupIds"]
    assert groups == [ingress["SourceSecurityGroupId"]]


def test_the_manual_names_every_parameter_and_output():
    named = set(re.findall(r"`(\w+)`", manual_page("deployment")))
    assert {*template()["Parameters"], *template()["Outputs"]} - named == set()


def test_the_cost_benchmark_prices_the_stack_as_deployed():
    stack = Stack()
    assert {name: stack.function(name)["MemorySize"] for name in MEMORY_MB} == MEMORY_MB
    tick = stack.function("catalog")["Events"]["Tick"]["Properties"]
    assert tick["Schedule"] == f"rate({CATALOG_EVERY_HOURS} hours)"


def test_every_alarm_is_on_the_dashboard_in_the_manual_and_in_the_runbook():
    stack = Stack()
    alarms = stack.of_type("AWS::CloudWatch::Alarm")
    names = {name.removesuffix("Alarm") for name in alarms}
    widget = json.loads(stack.resources["Dashboard"]["DashboardBody"])["widgets"][0]
    runbook, manual = (
        manual_page(name).partition("## Alarms")[2] for name in ("runbook", "deployment")
    )
    assert len(set(widget["properties"]["alarms"])) == len(alarms)
    assert set(re.findall(r"^### (\w+)$", runbook, re.MULTILINE)) == names
    assert names <= set(re.findall(r"^\| (\w+) \|", manual, re.MULTILINE))


def test_the_runbook_has_a_row_for_every_cause_and_obstacle():
    rows = re.findall(r"^\| `(\w+)`", manual_page("runbook"), re.MULTILINE)
    assert {*Cause, *Obstacle, *Holdup} - set(rows) == set()


def test_the_cost_page_counts_the_metrics_and_alarms_of_the_stack():
    stack = Stack()
    metrics = set(re.findall(r'"Dunnage", "(\w+)"', stack.resources["Dashboard"]["DashboardBody"]))
    alarms = stack.of_type("AWS::CloudWatch::Alarm")
    page = manual_page("cost")
    assert f"| {len(metrics)} custom metrics | $0.30 each | ${len(metrics) * 0.3:.2f} |" in page
    assert f"| {len(alarms)} alarms | $0.10 each | ${len(alarms) * 0.1:.2f} |" in page
