"""Commands that are given a kube context, with the stack's cluster and another beside it."""

from base64 import b64decode, b64encode

import pytest
import yaml

from dunnage.kube.transport import KubeError
from dunnage.ledger.control import Control
from dunnage.ledger.ledger import Ledger
from dunnage.model.supply import ClusterInfo
from dunnage_sandbox import manifests
from dunnage_sandbox.account.account import Account
from dunnage_sandbox.cluster.simulated import SimulatedCluster
from dunnage_sandbox.timeline import Timeline
from dunnage_sandbox.world import World
from tests.cli.running import cut_off_kubernetes, serve


def authority(body):
    pem = f"-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n"
    return b64encode(pem.encode()).decode()


PRODUCTION = ClusterInfo("demo", "https://AB12.invalid", authority("cHJvZA"), "10.0.0.0/16", "1.34")
# Clusters in different accounts can have one name.
STAGING = ClusterInfo("demo", "https://CD34.invalid", authority("c3RhZ2U"), "10.0.0.0/16", "1.34")
TUNNEL = "https://127.0.0.1:8443"
CA = "certificate-authority-data"
BANNER = "Cluster demo (account 123456789012, region us-east-1, stack dunnage)\n"


@pytest.fixture
def world():
    clock = Timeline()
    return World(clock, Account(clock, cluster=PRODUCTION), watcher=False)


@pytest.fixture
def clusters(world):
    """Gives the API of each simulated cluster, in which its authority is published."""
    apis = {}
    for info, cluster in ((PRODUCTION, world.cluster), (STAGING, SimulatedCluster(world.clock))):
        metadata = {"name": "kube-root-ca.crt", "namespace": "default"}
        data = {"ca.crt": b64decode(info.certificate).decode()}
        cluster.store.put({"kind": "ConfigMap", "metadata": metadata, "data": data})
        apis[info] = cluster.api
    return apis


@pytest.fixture
def context(tmp_path, services, clusters):
    """Writes a kubeconfig whose context leads to a cluster, and gives the options that name it."""

    def write(leads_to, entry):
        services["kubernetes"] = clusters[leads_to]
        file = tmp_path / "kubeconfig"
        config = {
            "current-context": "chosen",
            "contexts": [{"name": "chosen", "context": {"cluster": "entry"}}],
            "clusters": [{"name": "entry", "cluster": entry}],
        }
        file.write_text(yaml.safe_dump(config))
        return "--kubeconfig", str(file), "--context", "chosen"

    return write


def test_every_command_refuses_another_clusters_context(world, dunnage, context, written, tmp_path):
    (claim,) = serve(world)
    options = context(STAGING, {"server": STAGING.endpoint, CA: STAGING.certificate})
    switches = Control(world.table).switches()

    for command in (
        ("uninstall", "--nodes", "drain", "--yes"),
        ("drain", claim.node),
        ("pause",),
        ("resume",),
        ("apply", "-f", written(manifests.node_pool("other"))),
        ("rollback", "1"),
        ("history",),
        ("status",),
        ("explain", claim.node),
        ("plan", "--live"),
        ("doctor",),
        ("snapshot", str(tmp_path / "snapshot")),
        ("ledger", "check"),
        ("ledger", "rebuild", "--yes"),
    ):
        result = dunnage(*command, *options, status=2)
        assert "context chosen is not cluster demo" in result.err
        assert (STAGING.endpoint in result.err, result.out) == (True, "")

    assert Control(world.table).switches() == switches
    assert Ledger(world.table).claims == {claim.id: claim}


@pytest.mark.parametrize(
    "entry",
    [
        {"server": PRODUCTION.endpoint},
        {"server": PRODUCTION.endpoint.lower() + ":443/"},
        {"server": TUNNEL, CA: PRODUCTION.certificate, "tls-server-name": "kubernetes"},
        {"server": TUNNEL, "certificate-authority": "ca.crt"},
    ],
)
def test_the_clusters_endpoint_or_authority_is_enough_even_when_it_is_down(
    world, dunnage, services, context, tmp_path, entry
):
    (tmp_path / "ca.crt").write_bytes(b64decode(PRODUCTION.certificate).replace(b"\n", b"\r\n"))
    options = context(PRODUCTION, entry)
    cut_off_kubernetes(services)

    dunnage("pause", *options)

    assert Control(world.table).switches().pauses.stops_launches("default")


@pytest.mark.parametrize(
    "entry",
    [
        {"server": "https://proxy.invalid", CA: authority("cHJveHk")},
        {"server": "http://127.0.0.1:8001", CA: PRODUCTION.certificate},
        {"server": TUNNEL, CA: PRODUCTION.certificate, "insecure-skip-tls-verify": True},
        {
            "server": TUNNEL,
            CA: b64encode(
                b64decode(PRODUCTION.certificate) + b64decode(STAGING.certificate)
            ).decode(),
        },
    ],
)
def test_a_context_that_proves_nothing_is_judged_by_the_cluster_behind_it(dunnage, context, entry):
    dunnage("pause", *context(PRODUCTION, entry))
    assert (
        "another certificate authority" in dunnage("resume", *context(STAGING, entry), status=2).err
    )


def test_a_proxy_whose_cluster_cannot_be_asked_is_refused(dunnage, context, clusters):
    def forbid(*_, **__):
        raise KubeError(403, "configmaps is forbidden")

    clusters[PRODUCTION].request = forbid

    err = dunnage("pause", *context(PRODUCTION, {"server": TUNNEL}), status=2).err

    assert "kube-root-ca.crt" in err
    assert "configmaps is forbidden" in err


@pytest.mark.parametrize("text", [None, "", "[1]", "a: [", "contexts: []"])
def test_a_kubeconfig_that_cannot_be_read_is_refused(dunnage, tmp_path, text):
    file = tmp_path / "kubeconfig"
    if text is not None:
        file.write_text(text)
    assert "cannot use the kubeconfig" in dunnage("pause", "--kubeconfig", str(file), status=2).err


def test_commands_that_write_name_the_cluster_account_and_region(world, dunnage, written):
    (claim,) = serve(world)
    apply = ("apply", "-f", written(manifests.node_pool("other")))
    for command in (("status",), ("history",), (*apply, "--dry-run"), ("ledger", "check")):
        assert BANNER not in dunnage(*command).err
    for command in (
        apply,
        ("rollback",),
        ("pause",),
        ("resume",),
        ("drain", claim.node),
        ("drain", "--cancel", claim.node),
        ("ledger", "rebuild", "--yes"),
        ("uninstall", "--nodes", "leave", "--yes"),
    ):
        assert dunnage(*command).err.startswith(BANNER), command
