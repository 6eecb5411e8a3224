"""With `source: Cluster`, objects that the real API server holds are the configuration."""

import json

import pytest
import yaml

from dunnage.config.crds import crds
from dunnage.config.documents import CLUSTER_KINDS, plural_of
from dunnage.ledger.control import Control
from dunnage.ledger.status import read_status
from dunnage.model.labels import INSTANCE_TYPE
from dunnage_sandbox import manifests as m
from tests.buffers import runners
from tests.config.documents import EXAMPLES
from tests.control_plane.rig.api import Api, ApiError, wait_for
from tests.control_plane.rig.scheduling import refused, unbound

pytestmark = pytest.mark.control_plane

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
POOLS = "/apis/karpenter.sh/v1/nodepools"
POOL = f"{POOLS}/default"


def collection(manifest):
    namespace = "/namespaces/default" if manifest["kind"] == "CapacityBuffer" else ""
    return f"/apis/{manifest['apiVersion']}{namespace}/{plural_of(manifest['kind'])}"


def is_served(api, crd):
    spec = crd["spec"]
    try:
        api.get(f"/apis/{spec['group']}/{spec['versions'][0]['name']}/{spec['names']['plural']}")
    except ApiError:
        return False
    return True


@pytest.fixture(scope="module", autouse=True)
def _definitions(plane):
    for crd in crds():
        plane.api.send("POST", f"{CRDS}?fieldValidation=Strict", crd)
    wait_for(lambda: all(is_served(plane.api, crd) for crd in crds()), "the CRDs", 60)
    yield
    for crd in crds():  # Deleting the whole collection would leave their objects in etcd.
        plane.api.send("DELETE", f"{CRDS}/{crd['metadata']['name']}")
    wait_for(lambda: not plane.api.items(CRDS), "the CRDs to go", 60)


def check_kept_whole(api, files):
    documents = [d for file in files for d in yaml.safe_load_all(file.read_text()) if d]
    ours = [document for document in documents if document["kind"] in CLUSTER_KINDS]
    assert len(ours) >= len(files)
    for document in ours:
        document["metadata"] = {"name": "tried"}
        path = f"{collection(document)}?dryRun=All&fieldValidation=Strict"
        kept = json.loads(api.send("POST", path, document))
        assert kept["spec"] == document["spec"]


def test_the_crds_keep_every_example_whole(plane):
    check_kept_whole(plane.api, sorted(EXAMPLES.glob("*/pools.yaml")))


def test_the_crds_keep_karpenters_published_pools_whole(shared_data, plane):
    check_kept_whole(plane.api, sorted((shared_data / "pools").glob("*/*.yaml")))


def ready(api, path=POOL):
    raw = api.get(path)
    [condition] = [c for c in raw["status"]["conditions"] if c["type"] == "Ready"]
    assert raw["metadata"]["generation"] == condition["observedGeneration"]
    assert raw["metadata"]["generation"] == raw["status"]["observedGeneration"]
    return condition["status"], condition["message"]


def first_row(api, path):
    """The cells that `kubectl get` would print."""
    as_table = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"}
    return Api(api._connection, api._identity | as_table).get(path)["rows"][0]["cells"]


def add_pods(stack, names):
    pods = [m.pod("web", alone=True) for _ in names]
    stack.api.create(
        pod | {"metadata": pod["metadata"] | {"name": name}}
        for pod, name in zip(pods, names, strict=True)
    )
    assert len(refused(stack.api)) == len(names)


def test_pools_are_applied_refused_capped_and_lost_as_with_kubectl(stack):
    api, ec2, control = stack.api, stack.account.ec2, Control(stack.lambdas.table)

    def tick(after=0):
        stack.clock.sleep(after)
        stack.invoke("reconciler", "tick")

    stack.lambdas.configure([m.settings(source="Cluster", bufferNamespaces=["default"])])
    stack.invoke("catalog", "tick")
    add_pods(stack, ["a", "b"])
    tick()
    assert not ec2.machines

    # A pool that is applied has its launches in the next pass.
    pool = m.node_pool(allowed={INSTANCE_TYPE: ["m5.large"]}, limits={"nodes": 9})
    buffer, template = runners(0)
    api.create([template])
    for manifest in (m.node_class(), pool, buffer):
        api.send("POST", collection(manifest), manifest)
    assert api.get(POOL)["status"] == {"observedGeneration": -1}
    tick()
    assert len(ec2.machines) == 2
    stack.run_until(lambda: not unbound(api), minutes=5)
    assert ready(api) == ready(api, f"{collection(buffer)}/runners") == ("True", "In force")
    assert first_row(api, POOLS)[:6] == ["default", "default", 2, "4", "16Gi", "True"]

    # An invalid edit changes nothing, and says why.
    version = control.switches().config_version
    api.send("PATCH", POOL, {"spec": {"limits": {"nodes": 1}, "wieght": 5}})
    tick()
    assert control.switches().config_version == version
    status, message = ready(api)
    assert (status, "did you mean weight?" in message) == ("False", True)
    events = api.items("/api/v1/events", "involvedObject.kind=NodePool,type=Warning")
    assert [event["message"] for event in events] == [message]

    # A lowered cap binds at once, and evicts nothing.
    api.send("PATCH", POOL, {"spec": {"limits": {"nodes": 3}, "wieght": None}})
    add_pods(stack, ["c", "d", "e"])
    tick()
    assert (len(ec2.machines), ready(api)[0]) == (3, "True")
    events = api.items("/api/v1/events", "involvedObject.kind=Pod,reason=CapReached")
    assert ["3 of 3 nodes" in event["message"] for event in events] == [True, True]
    stack.run_until(lambda: len(unbound(api)) == 2, minutes=5)

    # Neither an empty list nor a refused one removes a node.
    version = control.switches().config_version
    api.send("DELETE", POOLS)
    for _ in range(3):
        tick(after=60)
    assert "the cluster has none" in read_status(stack.lambdas.table).problems[0]
    role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/dunnage:reconciler"
    rules = [rule for rule in api.get(role)["rules"] if "ec2nodeclasses" not in rule["resources"]]
    api.send("PATCH", role, {"rules": rules})
    wait_for(lambda: tick(after=60) or stack.denied, "RBAC to refuse the list", 30)
    tick(after=60)
    stack.denied.clear()
    assert "RBAC is missing" in read_status(stack.lambdas.table).problems[0]
    assert control.switches().config_version == version
    assert len(ec2.live()) == len(ec2.machines) == 3
    assert not any(node["spec"].get("taints") for node in api.items("/api/v1/nodes"))
    api.send("DELETE", "/api/v1/namespaces/default/podtemplates")
