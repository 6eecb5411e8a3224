"""`dunnage demo` runs the built-in demo, or the user's files, to the end."""

import json
import re

import pytest

from dunnage_cli.main import main
from dunnage_sandbox import manifests
from dunnage_sandbox.demo.own_files import MOST_PODS
from tests.cli.widths import too_wide

POOL = """
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: mine}
spec:
  limits: {nodes: "2"}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: mine}
      startupTaints: [{key: node.cilium.io/agent-not-ready, effect: NoExecute}]
      requirements:
        - {key: topology.kubernetes.io/zone, operator: In, values: [eu-west-1b]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [m6i.large]}
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: mine}
spec:
  instanceProfile: production-nodes
  amiFamily: Bottlerocket
  amiSelectorTerms: [{id: ami-0123456789abcdef0}]
  subnetSelectorTerms: [{id: subnet-0123456789abcdef0}]
  securityGroupSelectorTerms: [{tags: {team: "${TEAM}"}}]
"""
DEPLOYMENT = """
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: shop, annotations: null}
spec:
  replicas: 3
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      nodeSelector:
      containers: [{name: api, image: api, resources: {requests: {cpu: 1.5}}}]
"""


@pytest.fixture
def demo(tmp_path, capsys):
    def run(text):
        (tmp_path / "mine.yaml").write_text(text)
        status = main(["demo", "-f", str(tmp_path), "--set", "TEAM=shop"])
        return status, *capsys.readouterr()

    return run


def test_the_demo_sizes_a_disk_holds_the_cap_and_ends_with_no_nodes(capsys):
    assert main(["demo"]) == 0
    out = capsys.readouterr().out
    assert not too_wide(out)
    assert max(map(int, re.findall(r" (\d+)Gi  ", out))) > 200
    assert "CapReached: pool ci holds 3 of 3 nodes" in out
    assert re.search(r"pool ci: nodes +3 +3\n", out)
    assert all(reason in out for reason in ("Interrupted", "Underutilized", "Empty"))
    assert "EC2 never held more than 3 for pool ci" in out
    assert "launched and 0 left" in out


def test_it_runs_pools_that_were_written_for_another_account_and_region(demo):
    status, out, _ = demo(POOL + DEPLOYMENT)
    assert status == 0
    assert len(re.findall(r"mine +m6i.large +\S+ +eu-west-1b", out)) == 2
    assert "2 pods placed, 1 pending" in out
    assert "2 instances launched and 0 left" in out


def test_it_says_what_it_leaves_out_of_a_dump(demo):
    dump = """
---
{apiVersion: v1, kind: Node, metadata: {name: old}, status: {allocatable: {cpu: "64"}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: api-5d4f-x
  namespace: shop
  ownerReferences: [{kind: ReplicaSet, name: api-5d4f, controller: true}]
spec: {nodeName: old, containers: [{name: api, image: api}]}
"""
    status, out, err = demo(POOL + DEPLOYMENT + dump)
    assert status == 0
    assert "leaving out 1 Node" in err
    assert "2 pods placed, 1 pending" in out


def test_pools_alone_get_sample_pods_even_in_shadow_mode(demo):
    shadow = "---\n" + json.dumps(manifests.settings(mode="Shadow"))
    status, out, err = demo(POOL + shadow)
    assert status == 0
    assert "runs in mode Active" in err
    assert "20 sample pods" in out
    assert "2 instances launched" in out


def test_it_says_why_nodes_are_left_at_the_end(demo):
    patient = POOL.replace("  limits:", "  disruption: {consolidateAfter: 24h}\n  limits:")
    _, out, _ = demo(patient + DEPLOYMENT)
    assert re.search("Pool mine still has 2 nodes: .*consolidateAfter", out)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (DEPLOYMENT, "no NodePool"),
        (POOL.replace("limits", "limit"), "limit"),
        (POOL + DEPLOYMENT.replace("replicas: 3", f"replicas: {MOST_PODS + 1}"), "dunnage plan"),
    ],
    ids=["no pool", "misspelt", "too many pods"],
)
def test_input_that_it_cannot_run_is_refused_with_the_cause(demo, text, cause):
    status, _, err = demo(text)
    assert status == 2
    assert cause in err
