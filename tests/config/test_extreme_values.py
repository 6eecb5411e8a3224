"""Values that would crash a command or a pass are refused, and stored ones still open."""

import pytest

from dunnage.config.loader import load_config
from tests.config.documents import labelled, pod, with_class, with_pool
from tests.storage.builders import a_class, an_option

BOTTLEROCKET = {"amiSelectorTerms": [{"alias": "bottlerocket@latest"}]}
NODE_CONFIG = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  kubelet:\n    "
KUBERNETES = "[settings.kubernetes]\n"

USER_DATA = {
    "maxPods: must be at most": {"userData": NODE_CONFIG + "config: {maxPods: 2147483648}"},
    "too many digits": {"userData": NODE_CONFIG + f"flags: [--max-pods={'9' * 5000}]"},
    "is not TOML": {"userData": f"{KUBERNETES}max-pods = {'9' * 5000}", **BOTTLEROCKET},
    "nested too deeply": {"userData": f"[settings.{'a.' * 1500}a]\nb = 1", **BOTTLEROCKET},
    "MIME archive with no parts": {"userData": "Content-Type:message/x\n\n" * 680},
    "EC2 takes 16 KB": {"userData": f"[settings]\n{'a.' * 100_000}a = 1", **BOTTLEROCKET},
    "reservedSystemCPUs": {"userData": NODE_CONFIG + "config: {reservedSystemCPUs: 0-1}"},
}


@pytest.mark.parametrize("cause", USER_DATA)
def test_user_data_that_cannot_be_planned_for_is_refused_by_its_field(refused, cause):
    [error] = refused(with_class(**USER_DATA[cause])).splitlines()

    assert "EC2NodeClass/default: spec.userData: " in error
    assert cause in error


def test_a_stored_class_with_an_absurd_pod_limit_is_held_to_what_kubelet_can_count():
    node_class = a_class("Bottlerocket", userData=f"{KUBERNETES}max-pods = {'9' * 400}")

    assert an_option(node_class).allocatable["pods"] == 2**31 - 1


def test_a_pod_is_bought_a_node_with_room_beside_the_reserved_cpus(planned, exact):
    documents = with_class(userData=KUBERNETES + 'reserved-cpus = "0-1"', **BOTTLEROCKET)

    [launch] = planned([*documents, pod("web", cpu="3")], *exact)["launches"]

    assert launch["instanceType"].endswith(".2xlarge")
    assert launch["node"]["status"]["allocatable"]["cpu"] == "6"


def test_a_cpu_reserve_that_reserved_cpus_overrides_is_warned_of(warned):
    documents = with_class(
        userData=KUBERNETES + 'reserved-cpus = "0"',
        kubelet={"kubeReserved": {"cpu": "200m"}},
        **BOTTLEROCKET,
    )

    assert "the cpu of kubeReserved and systemReserved is not used" in warned(documents)


def test_a_placeholder_filled_with_bytes_that_are_not_text_is_refused(refused):
    error = refused(with_class(tags={"team": "${TEAM}"}), "--set", "TEAM=caf\udce9")

    assert "EC2NodeClass/default: spec.tags.team: holds \\udce9, a lone surrogate" in error


def test_a_stored_pool_with_a_lone_surrogate_still_opens():
    documents = labelled({})
    documents[0]["spec"]["template"]["metadata"] = {"annotations": {"note": "\ud800"}}

    assert load_config(documents).pools["default"].annotations == {"note": "\ud800"}


def test_a_stored_pool_with_too_many_replicas_is_held_to_the_limit_and_does_not_drift():
    pool = load_config(with_pool(replicas=1_000_000_000)).pools["default"]

    assert pool.replicas == 10_000
    assert pool.digest == load_config(with_pool()).pools["default"].digest
