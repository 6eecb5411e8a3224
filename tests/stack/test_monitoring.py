"""The handlers emit what the template's alarms, widgets and saved queries read, and it is true."""

import json
from types import SimpleNamespace

import pytest

from dunnage.controllers.telemetry import Telemetry
from dunnage.kube.transport import KubeError
from dunnage.ledger.control import Control
from dunnage.ledger.nodes import Nodes
from dunnage.model.configuration import Pauses
from dunnage_sandbox import manifests as m
from dunnage_sandbox.dynamodb.client import refusal
from dunnage_sandbox.joining import Boot
from tests.controllers.worlds import ZONE_A, ZONE_B, configure, runs_all, told, world_of
from tests.stack.cloudwatch import ask, lines_of, published, values
from tests.stack.stacks import ROOT, Stack

SIZE = "m5.large"


def pool(name, zone, **spec):
    allowed = {"topology.kubernetes.io/zone": [zone], "node.kubernetes.io/instance-type": [SIZE]}
    return m.node_pool(name, allowed=allowed, **spec)


def on_pool(name, replicas):
    return m.deployment(name, replicas, alone=True, nodeSelector={"karpenter.sh/nodepool": name})


def widgets(stack):
    body = json.loads(stack.resources["Dashboard"]["DashboardBody"])
    return [widget["properties"] for widget in body["widgets"]]


@pytest.fixture(scope="module")
def eventful():
    """A world in which EC2 refuses a launch, a node fails its pod, and the next is taken back."""
    world = world_of(pool("web", ZONE_A, limits={"nodes": 4}), watcher=True, fetch_catalog=True)
    world.kubelets.boot = lambda _: Boot(cordoned=True)
    world.account.market.quotas["on-demand"] = 0
    world.cluster.apply(on_pool("web", 1))
    assert world.run_until(lambda: world.table.rows("stock"))
    world.account.market.quotas.clear()
    assert world.run_until(lambda: world.cluster.nodes, within=1200)
    world.kubelets.boot = lambda _: Boot()
    assert world.run_until(lambda: told(world, "DeliveryFailed"))
    assert runs_all(world)
    assert world.run_until(lambda: len(Nodes(world.table).live()) == 1, within=1200)

    assert world.run_until(lambda: "demand" not in world.table.rows("node")[0])
    (machine,) = world.ec2.live()
    world.reclaim(machine.id)
    world.run(5)
    world.lambdas.announce("EC2 Spot Instance Interruption Warning", {"instance-id": machine.id})
    assert world.run_until(lambda: len(world.table.rows("gone")) == 2)
    assert runs_all(world, within=1200)
    world.outages.begin("kubernetes", seconds=70)
    world.run(130)
    return world


def test_alarms_and_the_dashboard_read_exactly_the_metrics_that_are_published(eventful):
    stack = Stack()
    alarmed = {
        (
            "Dunnage",
            alarm["MetricName"],
            frozenset((pair["Name"], pair["Value"]) for pair in alarm["Dimensions"]),
        )
        for alarm in stack.of_type("AWS::CloudWatch::Alarm").values()
        if not alarm["Namespace"].startswith("AWS/")
    }
    charted = {
        (namespace, name, frozenset(zip(rest[:4:2], rest[1:4:2], strict=True)))
        for widget in widgets(stack)
        for namespace, name, *rest in widget.get("metrics", ())
        if not namespace.startswith("AWS/")
    }
    assert alarmed < charted == published(eventful).keys()


@pytest.mark.parametrize("resource", Stack().of_type("AWS::Logs::QueryDefinition"))
def test_every_saved_query_finds_lines_that_have_all_its_fields(eventful, resource):
    rows = ask(eventful, resource.removesuffix("Query"))
    assert rows
    assert None not in {cell for row in rows for cell in row}


@pytest.mark.parametrize("watcher", ["true", "false"])
def test_each_table_of_the_dashboard_is_a_saved_query(watcher):
    stack = Stack(EnableWatcher=watcher)
    saved = {
        f"SOURCE '{query['LogGroupNames'][0]}' | {' '.join(query['QueryString'].split())}"
        for query in stack.of_type("AWS::Logs::QueryDefinition").values()
    }
    shown = {widget["query"] for widget in widgets(stack) if "query" in widget}
    assert set() < shown <= saved


def test_the_manual_has_a_row_for_every_metric_and_saved_query(eventful):
    page = (ROOT / "docs" / "monitoring.md").read_text()
    queries = Stack().of_type("AWS::Logs::QueryDefinition").values()
    names = [query["Name"].rpartition("/")[2] for query in queries]
    names += [name for _, name, _ in published(eventful)]
    assert [name for name in names if f"`{name}`" not in page] == []


def test_an_interruption_counts_once_however_often_it_is_announced(eventful):
    assert values(eventful, "Interruptions") == [1]
    assert ask(eventful, "Interruptions") == [("spot", "web", SIZE, ZONE_A, 1)]


def test_removals_and_launches_add_up_to_what_ec2_saw(eventful):
    assert sum(values(eventful, "Launched")) == len(ask(eventful, "Launches")) == 3
    assert sum(values(eventful, "Removed")) == 2
    assert set(ask(eventful, "Removals")) == {("NeverJoined", "web", 1), ("Interrupted", "web", 1)}
    assert sum(values(eventful, "DeliveryFailures")) == 1


def test_a_refusal_is_counted_with_its_code(eventful):
    assert sum(values(eventful, "CapacityErrors")) == 1
    assert ask(eventful, "Refusals") == [("VcpuLimitExceeded", "web", ZONE_A, "on-demand", 1)]


def test_the_catalogs_age_is_the_time_since_it_was_stored_until_a_refresh_resets_it():
    world = world_of(fetch_catalog=True)
    world.run(601)
    assert values(world, "CatalogAgeSeconds")[-1] == pytest.approx(600, abs=1)
    world.lambdas.invoke("catalog")
    world.run(360)
    assert values(world, "CatalogAgeSeconds")[-1] == pytest.approx(360, abs=2)


def test_the_wait_runs_from_a_pod_turning_unschedulable_to_its_node_being_ready():
    world = world_of(pool("web", ZONE_A), watcher=True)
    Control(world.table).set_pauses(Pauses(frozenset({"web"})))
    world.cluster.apply(on_pool("web", 2))
    world.run(170)
    Control(world.table).set_pauses(Pauses())
    assert runs_all(world)
    waited = world.clock.elapsed
    world.run(90)
    assert values(world, "PendingToReadySeconds") == pytest.approx([waited, waited], abs=6)
    ((name, nodes, median, slowest),) = ask(world, "Waits")
    assert (name, nodes, [median, slowest]) == ("web", 2, values(world, "PendingToReadySeconds"))


def test_caps_pauses_drift_and_unready_nodes_are_totalled_and_given_by_pool():
    limits = {"nodes": 4, "cpu": "5"}
    world = world_of(pool("web", ZONE_A, limits=limits), pool("jobs", ZONE_B))
    world.cluster.apply(on_pool("web", 2))
    world.cluster.apply(on_pool("jobs", 1))
    assert runs_all(world)
    gauges = ("NotReadyNodes", "DriftedNodes", "PausedLaunchPools", "PausedRemovalPools")
    assert {value for name in gauges for value in values(world, name)} == {0}

    Control(world.table).set_pauses(Pauses(frozenset({"jobs"}), frozenset({"*"})))
    changed = pool("web", ZONE_A, limits=limits)
    changed["spec"]["template"]["metadata"] = {"labels": {"tier": "b"}}
    configure(world, changed, pool("jobs", ZONE_B))
    world.kubelets.fail_zone(ZONE_B)
    world.run(602 - world.clock.elapsed)

    assert [values(world, name)[-1] for name in gauges] == [1, 2, 1, 2]
    assert values(world, "FullestCapPercent")[-1] == 80
    assert values(world, "Nodes")[-1] == 3
    assert ask(world, "Caps") == [("pool web: cpu", 4, 5, 80), ("pool web: nodes", 2, 4, 50)]
    jobs, web = ask(world, "Pools")
    assert (jobs[:2], jobs[3:]) == (("jobs", 1), (1, 0, 1, 1))
    assert (web[:2], web[3:]) == (("web", 2), (0, 2, 0, 1))
    assert jobs[2] + web[2] == pytest.approx(values(world, "HourlyCost")[-1], abs=1e-3)
    assert sum(line.get("message") == "Pool" for line in lines_of(world)) == 2 * 3


def test_on_a_large_cluster_reviews_count_the_drifted_nodes(monkeypatch):
    monkeypatch.setattr("dunnage.controllers.situation._LARGE_FROM_PODS", 0)
    world = world_of(pool("web", ZONE_A))
    world.cluster.apply(on_pool("web", 2))
    assert runs_all(world)
    Control(world.table).set_pauses(Pauses(removals=frozenset({"*"})))
    world.run(120)
    assert world.table.get("control", "status")["is_large"]
    configure(world, pool("web", ZONE_B))
    world.run(180)
    assert values(world, "DriftedNodes")[-2:] == [2, 2]


def test_nodes_that_cannot_be_listed_are_not_reported_as_ready_or_unready():
    world = world_of()
    world.outages.begin("kubernetes")
    world.run(130)
    assert values(world, "Passes") == [0, 0, 0]
    assert values(world, "NotReadyNodes") == []


@pytest.mark.parametrize(
    ("service", "error", "message"),
    [
        ("none", None, None),
        ("kubernetes", KubeError(403, "no"), "Not allowed to watch: is rbac.yaml applied?"),
        ("kubernetes", KubeError(500, "no"), "The watch broke"),
        ("eks", refusal("describe_cluster", "AccessDenied", "no"), "Cannot find the cluster"),
        ("lambda", refusal("invoke", "AccessDenied", "no"), "Could not wake the reconciler"),
    ],
)
def test_the_watcher_is_under_its_alarms_threshold_only_when_it_cannot_work(
    service, error, message
):
    def gate(call, send):
        if (call.function, call.service) == ("watcher", service):
            raise error
        return send()

    world = world_of(watcher=True)
    world.gates.append(gate)
    world.cluster.apply(m.deployment("web", 1))
    world.run(62)
    (seconds,) = values(world, "WatchedSeconds")[:1]
    assert (seconds < Stack().resources["WatcherDownAlarm"]["Threshold"]) == bool(error)
    assert error or seconds == pytest.approx(60, abs=1)
    assert {row[0] for row in ask(world, "Watcher")} == {message} - {None}


def test_a_wave_of_nodes_loses_no_sample():
    call = SimpleNamespace(function="reconciler", lines=[])
    telemetry = Telemetry("reconciler", "demo", call.lines.append)
    for seconds in range(250):
        telemetry.sample("Wait", seconds)
    telemetry.flush()
    telemetry.flush()
    world = SimpleNamespace(lambdas=SimpleNamespace(invocations=[call]))
    assert values(world, "Wait") == list(range(250))
