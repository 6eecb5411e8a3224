"""How the commands connect to AWS and to the cluster."""

import pytest

from dunnage.kube import https
from dunnage_cli.deployment import reach
from dunnage_cli.failures import Failure
from dunnage_cli.target import Target
from dunnage_sandbox.account.account import CLUSTER


def test_the_cluster_is_the_stacks_own_unless_a_context_is_named(monkeypatch):
    monkeypatch.setattr(https, "connect", lambda cluster, token: (cluster.endpoint, token()[:10]))
    monkeypatch.setattr(https, "connect_kubeconfig", lambda path, context: context)
    assert reach(Target()).kube(CLUSTER) == (CLUSTER.endpoint, "k8s-aws-v1")
    assert reach(Target(context="tunnel")).kube(CLUSTER) == "tunnel"


def test_a_missing_region_is_asked_for(monkeypatch, tmp_path):
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    monkeypatch.delenv("AWS_REGION", raising=False)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "none"))
    with pytest.raises(Failure, match="give --region"):
        reach(Target())
