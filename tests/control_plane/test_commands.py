"""The commands that read a cluster, through a kubeconfig and against a real API server."""

import json

import pytest
import yaml

from dunnage.handlers.dependencies import Dependencies
from dunnage.kube.https import connect_kubeconfig
from dunnage_cli.deployment import Deployment
from dunnage_cli.doctor import access
from dunnage_cli.doctor.results import Verdict
from dunnage_cli.main import main
from dunnage_cli.target import Target
from dunnage_sandbox import manifests as m
from dunnage_sandbox.lambdas import TABLE
from tests.control_plane.rig.api import wait_for

pytestmark = pytest.mark.control_plane


def test_doctor_hears_from_the_server_what_rbac_allows(plane, stack):
    transport = connect_kubeconfig(str(plane.kubeconfig("admin")))
    stack.lambdas.configure([m.node_pool(), m.node_class(), m.settings(placement="Guided")])

    def client(name, retries=True):
        return stack.lambdas.dynamodb if name == "dynamodb" else stack.account.client(name)

    outside = Dependencies({"AWS_REGION": "us-east-1"}, stack.clock, client, lambda _: transport)
    deployment = Deployment(Target(), {"ClusterName": "demo", "TableName": TABLE}, outside)

    def verdicts():
        return [access.rbac(deployment, function).verdict for function in ("reconciler", "watcher")]

    wait_for(lambda: verdicts() == [Verdict.OK, Verdict.OK], "RBAC to take effect", 10)
    binding = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/dunnage:watcher"
    stack.api.send("PUT", binding, stack.api.get(binding) | {"subjects": []})
    wait_for(lambda: verdicts() == [Verdict.OK, Verdict.FAILED], "RBAC to be withdrawn", 10)


def test_files_are_planned_for_a_running_cluster(plane, tmp_path, capsys):
    plane.reset()
    plane.api.create([m.pod("waiting", cpu="3"), m.daemon_set("agent"), m.pod_budget("waiting")])
    pools = tmp_path / "pools.yaml"
    pools.write_text(yaml.safe_dump_all([m.node_pool(), m.node_class()]))
    kubeconfig = ("--kubeconfig", str(plane.kubeconfig("admin")))

    assert main(["plan", "-f", str(pools), *kubeconfig, "-o", "json"]) == 0

    (launch,) = json.loads(capsys.readouterr().out)["launches"]
    assert launch["pods"] == ["default/waiting"]
    assert main(["import", *kubeconfig]) == 1
    assert "no karpenter.sh/v1 NodePool" in capsys.readouterr().err
