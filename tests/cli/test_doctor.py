"""`dunnage doctor`."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from dunnage.kube.transport import KubeError
from dunnage.ledger.catalogs import Catalogs
from dunnage_cli.doctor.access import NEEDS
from dunnage_sandbox.dynamodb.client import refusal
from dunnage_sandbox.manifests import node_class, node_pool, settings
from tests.aws.builders import failing
from tests.builders import ZONE_A

ROLES = "arn:aws:iam::123456789012:role/"
SPOT_POOL = node_pool(allowed={"karpenter.sh/capacity-type": ["spot"]})


def shipped_rbac():
    """Returns what rbac.yaml grants. Each role there is bound to the group of its own name."""
    documents = yaml.safe_load_all((Path(__file__).parents[2] / "rbac.yaml").read_text())
    return {
        (role["metadata"]["name"], group, resource, verb)
        for role in documents
        for rule in role.get("rules", ())
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


@pytest.fixture
def granted(services):
    granted = shipped_rbac()

    def request(method, path, *, query=None, body=None):
        if method == "GET":
            return {}  # the admission policy
        asked = body["spec"]["resourceAttributes"]
        resource = f"{asked['resource']}/{asked['subresource']}".rstrip("/")
        needed = (*body["spec"]["groups"], asked["group"], resource, asked["verb"])
        return {"status": {"allowed": needed in granted}}

    services["kubernetes"] = SimpleNamespace(request=request)
    return granted


@pytest.fixture
def doctor(world, outputs, dunnage, granted):
    """Sets up a healthy stack, and gives a function that returns the checks that are not OK."""
    entries = world.account.access_entries
    entries[ROLES + "nodes"] = {"type": "EC2_LINUX"}
    for function in NEEDS:
        outputs[f"{function.title()}RoleArn"] = ROLES + function
        entries[ROLES + function] = {
            "type": "STANDARD",
            "kubernetesGroups": [f"dunnage:{function}"],
        }
    world.configure([node_pool(), node_class()])
    world.run(5)

    def run(status=1):
        results = dunnage("doctor", "-o", "json", status=status).json
        return {
            row["check"]: f"{row['verdict']}: {row['detail']}"
            for row in results
            if row["verdict"] != "ok"
        }

    return run


def test_the_permissions_that_are_checked_are_those_of_the_manifest():
    checked = {
        (f"dunnage:{function}", *resource, verb)
        for function, needs in NEEDS.items()
        for resource, verbs in needs.items()
        for verb in verbs
    }
    assert checked == shipped_rbac()


def test_a_healthy_stack_passes_every_check(doctor, dunnage):
    assert doctor(status=0) == {}
    assert "3 subnets in 3 zones, 1 security group, 5 AMIs" in dunnage("doctor").out


def test_a_stack_that_has_only_just_been_deployed_is_told_what_comes_next(dunnage, granted):
    out = dunnage("doctor", status=1).out

    assert "dunnage apply -f" in out
    assert "the reconciler has made none" in out


def test_every_fault_is_found_at_once_each_with_its_remedy(world, doctor, granted):
    account = world.account
    world.configure([SPOT_POOL, node_class(subnetSelectorTerms=[{"id": "subnet-0dead"}])])
    account.endpoint_access["publicAccessCidrs"] = ["192.0.2.0/24"]
    account.access_entries[ROLES + "watcher"]["kubernetesGroups"] = []
    del account.access_entries[ROLES + "reconciler"], account.access_entries[ROLES + "nodes"]
    granted.remove(("dunnage:reconciler", "", "pods/eviction", "create"))

    findings = doctor()

    expected = {
        "endpoint": "deploy with VpcId",
        "reconciler access entry": "has none",
        "watcher access entry": "not in the group dunnage:watcher",
        "reconciler RBAC": "may not create pods/eviction; run `kubectl apply -f rbac.yaml`",
        "class default role": "make one of type EC2_LINUX",
        "class default selectors": "subnetSelectorTerms match nothing",
        "spot role": "CreateSpotServiceRole=true",
    }
    assert findings.keys() == expected.keys()
    for check, remedy in expected.items():
        assert findings[check].startswith("failed")
        assert remedy in findings[check]


def test_a_private_endpoint_is_fine_from_within_the_vpc(world, doctor, outputs):
    world.account.endpoint_access |= {"endpointPublicAccess": False, "endpointPrivateAccess": True}
    outputs["FunctionSecurityGroupId"] = "sg-0abc"
    world.account.add_role("AWSServiceRoleForEC2Spot")
    world.configure([SPOT_POOL, node_class()])

    assert doctor(status=0) == {}


def test_a_subnet_of_another_vpc_is_named(world, doctor):
    network = world.account.network
    network.vpc, clusters = "vpc-0other", network.vpc
    stray = network.add_subnet(ZONE_A, world.account.discovery_tags)
    network.vpc = clusters

    assert f"{stray.id}: not in the cluster's VPC" in doctor()["class default selectors"]


def test_what_only_deserves_a_look_is_a_warning(world, doctor):
    world.account.network.subnet_in(ZONE_A).free = 3
    world.configure([node_pool(), node_class(), settings(mode="Shadow")])
    stale = {"approximate": False, "pricedAt": "2026-01-01T00:00:00+00:00"}
    Catalogs(world.table).put(world.account.document | stale)

    findings = doctor(status=0)

    assert findings.keys() == {"configuration", "class default selectors", "catalog"}
    assert all(detail.startswith("warning") for detail in findings.values())


def test_a_reconciler_that_has_stopped_running_is_noticed(world, doctor):
    world.lambdas.delays = lambda *_: ()
    world.run(900)

    assert "none since 2026-03-02 09:00 UTC" in doctor()["last pass"]


def test_what_the_operator_may_not_see_is_unknown_and_not_a_pass(world, doctor, services):
    denied = refusal("describe_access_entry", "AccessDeniedException", "no", status=403)
    world.account.layer["eks"]["describe_access_entry"] = failing(denied)

    def request(*_, **__):
        raise KubeError(0, "timed out")

    services["kubernetes"] = SimpleNamespace(request=request)

    findings = doctor()

    assert len(findings) == 7
    assert all(detail.startswith("unknown") for detail in findings.values())
