"""`import` carries over what Karpenter's own settings imply, and names what will differ."""

import pytest
import yaml

from dunnage.kube.transport import KubeError
from dunnage.model import labels
from dunnage_cli.inputs.validation import load
from dunnage_sandbox.manifests import deployment, node_class, node_pool, settings, template

pytestmark = pytest.mark.usefixtures("kubectl")

RESERVING = {"capacityReservationSelectorTerms": [{"tags": {"use": "eks"}}]}
OVERLAY = {
    "apiVersion": "karpenter.sh/v1alpha1",
    "kind": "NodeOverlay",
    "metadata": {"name": "cheap"},
    "spec": {"requirements": [], "priceAdjustment": "-10%"},
}
BUFFER = {
    "apiVersion": "autoscaling.x-k8s.io/v1beta1",
    "kind": "CapacityBuffer",
    "metadata": {"name": "spare", "namespace": "ci"},
    "spec": {"podTemplateRef": {"name": "runner"}, "replicas": 2},
}


def karpenter(*args, **variables):
    """Returns the Deployment that Karpenter's chart makes."""
    controller = deployment("karpenter", 0)
    controller["metadata"]["labels"] = {"app.kubernetes.io/name": "karpenter"}
    variables = {"INTERRUPTION_QUEUE": "demo", "PREFERENCE_POLICY": "Respect"} | variables
    controller["spec"]["template"]["spec"]["containers"][0] |= {
        "name": "controller",
        "args": list(args),
        "env": [{"name": name, "value": value} for name, value in variables.items()],
    }
    return controller


@pytest.fixture
def imported(world, dunnage, tmp_path):
    """Imports the objects, and returns the command's result with the configuration it wrote."""

    def run(*objects, beside=()):
        world.cluster.apply(node_pool(), node_class(), *objects)
        result, file = dunnage("import"), tmp_path / "imported.yaml"
        file.write_text(result.out)
        return result, load([str(file), *beside]).config

    return run


def warnings_of(result):
    return " ".join(result.err.split())


def test_the_settings_are_guided_and_remove_no_more_than_karpenter_does_by_default(imported):
    result, config = imported(karpenter())
    found = config.settings
    assert (found.is_guided, found.ignores_preferences, result.err) == (True, False, "")
    assert (found.repairs, found.spot_to_spot, found.replaces_on_rebalance) == (False,) * 3


def test_the_controllers_variables_and_flags_reach_the_settings(imported):
    controller = karpenter(
        "--reserved-enis=1",
        *("-preference-policy", "Ignore"),
        RESERVED_ENIS="2",
        FEATURE_GATES="SpotToSpotConsolidation=true, NodeRepair=true,NodeOverlay=",
        AWS_SECRET_ACCESS_KEY="hunter2",
    )
    result, config = imported(controller)
    found = config.settings
    assert (found.reserved_enis, found.ignores_preferences) == (1, True)
    assert (found.repairs, found.spot_to_spot) == (True, True)
    assert "hunter2" not in result.out + result.err


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MIN_VALUES_POLICY", "BestEffort"),
        ("VM_MEMORY_OVERHEAD_PERCENT", "0.05"),
        ("ENABLE_ZONAL_SHIFT", "true"),
        ("SCHEDULER_CONFIG", "podTopologySpread: {}"),
        ("INTERRUPTION_QUEUE", ""),
    ],
)
def test_an_option_that_does_not_carry_over_is_named(imported, name, value):
    result, _ = imported(karpenter(**{name: value}))
    assert (result.err.count("warning:"), name in result.err) == (1, True)


def test_options_that_cannot_be_read_are_not_assumed_in_silence(world, imported, monkeypatch):
    assert "Deployment was not found" in warnings_of(imported()[0])

    controller = karpenter()
    variable = {"name": "RESERVED_ENIS", "valueFrom": {"configMapKeyRef": {"name": "a"}}}
    controller["spec"]["template"]["spec"]["containers"][0]["env"].append(variable)
    assert "RESERVED_ENIS is kept in another object" in warnings_of(imported(controller)[0])

    answer = world.cluster.api.request

    def request(method, path, **options):
        if path.endswith("/deployments"):
            raise KubeError(403, "deployments is forbidden")
        return answer(method, path, **options)

    monkeypatch.setattr(world.cluster.api, "request", request)
    assert "you may not list Deployments" in warnings_of(imported()[0])


def test_a_users_own_settings_go_on_top_of_the_imported_ones(imported, written):
    own = written(settings(mode="Shadow", repair="Enabled"))
    found = imported(karpenter(), beside=[own])[1].settings
    assert (found.shadow, found.repairs, found.is_guided) == (True, True, True)


@pytest.mark.parametrize(
    ("objects", "bought"),
    [
        ([], {"spot", "on-demand"}),
        ([node_class(**RESERVING)], {"reserved", "spot", "on-demand"}),
        (
            [node_class(**RESERVING), karpenter(FEATURE_GATES="ReservedCapacity=false")],
            {"spot", "on-demand"},
        ),
        ([node_pool(allowed={labels.CAPACITY_TYPE: ["on-demand"]})], {"on-demand"}),
    ],
)
def test_a_pool_gets_the_capacity_types_that_karpenter_buys_for_it(imported, objects, bought):
    pool = imported(*objects)[1].pools["default"]
    assert pool.requirements.get(labels.CAPACITY_TYPE).values == bought


def test_validate_says_that_a_pool_with_no_capacity_type_is_on_demand(dunnage, written):
    assert (
        "bought as on-demand\n" in dunnage("validate", "-f", written(node_pool(), node_class())).out
    )


@pytest.mark.parametrize(
    ("budget", "node", "is_named"),
    [
        ({"nodes": "0"}, {}, True),
        ({"nodes": "0%", "schedule": "@daily", "duration": "8h"}, {}, True),
        ({"nodes": "0"}, {"expireAfter": "Never"}, False),
        ({"nodes": "0", "reasons": ["Drifted"]}, {}, False),
        ({"nodes": "10%"}, {}, False),
    ],
)
def test_a_budget_that_will_stop_expiry_is_named(imported, budget, node, is_named):
    result, _ = imported(node_pool(node=node, disruption={"budgets": [budget]}))
    assert ("a budget of 0 stops expiry too" in warnings_of(result)) == is_named


def test_a_static_pool_is_named_as_it_will_be_launched_again(imported):
    result, _ = imported(node_pool(replicas=2), karpenter(FEATURE_GATES="StaticCapacity=true"))
    assert "as soon as it is Active, beside Karpenter's" in warnings_of(result)


def test_overlays_and_buffers_are_carried_over_if_karpenter_heeds_them(world, imported):
    runner = template("runner")
    runner["spec"]["containers"][0]["env"] = [{"name": "TOKEN", "value": "hunter2"}]
    metadata = {"name": "runner", "namespace": "ci"}
    world.cluster.store.put({"kind": "PodTemplate", "metadata": metadata, "template": runner})
    gates = karpenter(FEATURE_GATES="NodeOverlay=true,CapacityBuffer=true")

    result, config = imported(gates, OVERLAY, BUFFER | {"status": {"replicas": 2}})

    assert list(yaml.safe_load_all(result.out))[2:4] == [OVERLAY, BUFFER]
    assert config.buffers[0].template["spec"]["containers"][0]["name"]
    assert "hunter2" not in result.out

    result, config = imported(karpenter())
    assert not config.overlays
    assert not config.buffers
    assert "skipped 1 NodeOverlay, as Karpenter's NodeOverlay gate is off" in warnings_of(result)
