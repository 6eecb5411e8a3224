"""Under `source: Cluster`, the cluster's objects are checked, stored and given a status."""

from datetime import timedelta

import pytest

from dunnage.kube.transport import KubeError
from dunnage.ledger.control import Control
from dunnage.ledger.status import read_status
from dunnage.model.labels import ARCH, INSTANCE_TYPE
from dunnage_sandbox import manifests as m
from dunnage_sandbox.cluster.store import merged, resource_of
from dunnage_sandbox.dynamodb.client import refusal
from dunnage_sandbox.gates import KUBERNETES
from tests.buffers import buffer, pod_template, runners
from tests.controllers.test_large_clusters import large_world
from tests.controllers.worlds import before, meddle, peak, runs_all, told, world_of

MINUTE = 60
X86_IMAGE = (
    "/aws/service/eks/optimized-ami/1.34/amazon-linux-2023/x86_64/standard/recommended/image_id"
)
POOL, CLASS = m.node_pool(), m.node_class()
AUTO_MODE_POOL = m.node_pool(
    "auto", node={"nodeClassRef": {"group": "eks.amazonaws.com", "kind": "NodeClass", "name": "a"}}
)


def gitops(*objects, world=None, **settings):
    """A world whose table holds only Settings, and whose cluster holds these objects."""
    world = world or world_of()
    world.configure([m.settings(source="Cluster", **settings)])
    kubectl_apply(world, *(objects or (POOL, CLASS)))
    return world


def kubectl_apply(world, *objects):
    """Applies as the API server would, keeping the status and counting generations. Then waits."""
    for manifest in objects:
        old = stored(world, manifest["kind"], manifest["metadata"]["name"]) or {"metadata": {}}
        metadata = {"generation": old["metadata"].get("generation", 0) + 1}
        manifest = merged(manifest, {"metadata": metadata, "status": old.get("status")})
        if manifest["kind"] == "PodTemplate":  # `apply` would give it a spec
            world.cluster.store.put(manifest)
        else:
            world.cluster.apply(manifest)
    world.run(MINUTE + 1)


def stored(world, kind, name):
    objects = world.cluster.store[resource_of(kind)].values()
    return next((raw for raw in objects if raw["metadata"]["name"] == name), None)


def ready(world, kind="NodePool", name="default"):
    raw = stored(world, kind, name)
    [condition] = [c for c in raw["status"]["conditions"] if c["type"] == "Ready"]
    assert condition["observedGeneration"] == raw["metadata"]["generation"]
    return f"{condition['status']}: {condition['message']}"


def in_force(world):
    control = Control(world.table)
    return control.applied(control.switches().config_version)


def problems(world):
    return "\n".join(read_status(world.table).problems)


def annotated(document, text):
    return merged(document, {"metadata": {"annotations": {"dunnage/spec": text}}})


def with_a_node(world):
    world.cluster.apply(m.deployment("web", 1))
    assert runs_all(world)
    world.run(MINUTE)
    return world


@pytest.mark.parametrize("is_large", [False, True], ids=["small", "large"])
def test_a_pool_that_is_applied_in_the_cluster_launches_within_a_minute(is_large):
    world = gitops(CLASS, world=large_world(seconds=20)[0] if is_large else None)
    world.cluster.apply(m.deployment("web", 1))
    world.run(2 * MINUTE)
    assert not world.ec2.machines
    kubectl_apply(world, POOL)
    assert len(world.ec2.machines) == 1
    assert runs_all(world)
    assert ready(world) == ready(world, "EC2NodeClass") == "True: In force"
    assert stored(world, "NodePool", "default")["status"]["nodes"] == 1
    assert (in_force(world).applied_by, problems(world)) == ("the cluster", "")


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (m.node_pool(wieght=3), "spec.wieght: unknown field; did you mean weight?"),
        (m.node_pool(allowed={INSTANCE_TYPE: ["m5.lagre"]}), "did you mean m5.large?"),
        (m.node_pool(class_name="other"), "the EC2NodeClass other does not exist"),
        (m.node_pool(limits={"cpu": "${CPUS}"}), "fill it in before the object is applied"),
        (annotated(POOL, "limits: ["), "dunnage/spec: is not YAML in its line 1"),
        (m.node_class(role="admin"), "spec.role: admin is not among those that nodes may have"),
        (m.node_class(role=None, instanceProfile="admin"), "spec.instanceProfile: admin is not"),
        (m.node_class(subnetSelectorTerms=[{"tags": {"a": "b"}}]), "subnetSelectorTerms"),
        (m.node_class(userData="#!/bin/bash\n" + "#" * 17_000), "EC2 takes 16 KB"),
    ],
    ids=lambda value: value if isinstance(value, str) else value["kind"],
)
def test_an_invalid_edit_changes_nothing_and_says_why_on_the_object(edit, cause):
    world = gitops()
    version, kind = in_force(world).version, edit["kind"]
    kubectl_apply(world, edit)
    assert in_force(world).version == version
    assert ready(world, kind).startswith("False: Its last good version stays in force")
    assert cause in ready(world, kind)
    assert cause in told(world, "Refused")["default"]
    assert f"{kind}/default: Its last good" in problems(world)
    with_a_node(world)

    kubectl_apply(world, POOL, CLASS)
    assert (ready(world, kind), problems(world)) == ("True: In force", "")
    assert len(stored(world, kind, "default")["status"]["conditions"]) == 1


def test_one_bad_object_does_not_hold_up_the_changes_to_others():
    world = gitops()
    kubectl_apply(
        world,
        m.node_class(role="admin"),
        m.node_class("new", amiSelectorTerms=[]),
        m.node_pool(limits={"nodes": 3}),
        m.node_pool("second"),
        m.node_pool("third", class_name="new"),
    )
    config = in_force(world).config
    assert (list(config.pools), list(config.classes)) == (["default", "second"], ["default"])
    assert config.pools["default"].limits.amounts == {"nodes": 3}
    assert config.classes["default"].role == CLASS["spec"]["role"]
    assert "It is not in force" in ready(world, name="third")
    assert "the EC2NodeClass new was refused" in ready(world, name="third")


def test_a_class_is_refused_if_it_would_break_a_pool_that_has_not_changed():
    world = world_of(types=("m5.large", "m6g.large"))
    gitops(m.node_pool(allowed={ARCH: ["arm64"]}), CLASS, world=world)
    x86 = [{"ssmParameter": X86_IMAGE}]
    kubectl_apply(world, m.node_class(amiFamily="AL2023", amiSelectorTerms=x86))
    assert "it would break NodePool/default" in ready(world, "EC2NodeClass")
    assert ready(world) == "True: In force"


def test_a_class_that_aws_could_not_look_up_is_accepted_later_with_no_new_edit():
    world = gitops()
    meddle(world, "describe_subnets", before(refusal("describe_subnets", "Unavailable", "busy")))
    kubectl_apply(world, m.node_class("second"))
    assert "busy" in ready(world, "EC2NodeClass", "second")
    world.run(MINUTE)
    assert ready(world, "EC2NodeClass", "second") == "True: In force"


def fail_lists(world, resource, status, *, page=0):
    def gate(call, send):
        arguments = call.arguments
        is_later = "continue" in (arguments.get("query") or {})
        if arguments.get("path", "").endswith(f"/{resource}") and is_later == bool(page):
            raise KubeError(status, "refused")
        return send()

    world.gates.append(gate)


def empty_the_cluster(world):
    world.cluster.apply(AUTO_MODE_POOL)  # With no NodePool at all, the sandbox has no such CRD.
    for kind, name in (("NodePool", "default"), ("NodePool", "a"), ("EC2NodeClass", "default")):
        world.cluster.delete(kind, name)


def fail_the_second_page(world):
    world.cluster.api.page_size = 1
    fail_lists(world, "nodepools", 410, page=1)


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        (lambda world: fail_lists(world, "nodepools", 500), "cannot read the configuration"),
        (lambda world: fail_lists(world, "ec2nodeclasses", 403), "RBAC is missing"),
        (lambda world: fail_lists(world, "ec2nodeclasses", 404), "no such CRD"),
        (lambda world: fail_lists(world, "capacitybuffers", 404), "no such CRD"),
        (fail_the_second_page, "cannot read the configuration"),
        (empty_the_cluster, "all that is stored stays in force"),
    ],
    ids=["failed", "forbidden", "no classes' CRD", "no buffers' CRD", "partial", "empty"],
)
def test_a_failed_partial_or_empty_list_removes_no_node_and_launches_go_on(fault, problem):
    static = m.node_pool(replicas=1)
    world = gitops(m.node_pool("a"), static, CLASS, *runners(1), bufferNamespaces=["default"])
    world.run(5 * MINUTE)
    version, nodes = in_force(world).version, world.ec2.live()
    fault(world)
    world.run(12 * MINUTE)
    assert (in_force(world).version, world.ec2.live()) == (version, nodes)
    assert problem in problems(world)
    world.cluster.apply(m.pod("large", cpu="10"))
    assert runs_all(world)


def test_deleting_one_pool_does_what_pruning_it_does():
    def nodes_by_pool(world):
        return [node["metadata"]["labels"]["karpenter.sh/nodepool"] for node in world.cluster.nodes]

    documents = (POOL, m.node_pool("static", replicas=2), CLASS)
    deleted, pruned = with_a_node(gitops(*documents)), with_a_node(world_of(*documents))
    deleted.cluster.delete("NodePool", "static")
    pruned.configure([POOL, CLASS])
    for world in (deleted, pruned):
        assert nodes_by_pool(world).count("static") == 2
        world.run(20 * MINUTE)
    assert in_force(deleted).config.pools == in_force(pruned).config.pools
    assert sorted(nodes_by_pool(deleted)) == sorted(nodes_by_pool(pruned))
    assert nodes_by_pool(deleted).count("static") < 2


def test_a_pool_that_is_deleted_and_soon_made_again_never_leaves_the_configuration():
    world = gitops(POOL, m.node_pool("second"), CLASS)
    version = in_force(world).version
    world.cluster.delete("NodePool", "second")
    for _ in range(3):
        world.lambdas.send("reconciler", {})
        world.run(10)
    kubectl_apply(world, m.node_pool("second"))
    assert in_force(world).version == version


def test_a_deleted_class_stays_while_a_pool_names_it():
    world = gitops()
    world.cluster.delete("EC2NodeClass", "default")
    world.run(3 * MINUTE)
    assert "it was deleted, but NodePool/default names it" in problems(world)
    assert ready(with_a_node(world)) == "True: In force"


def test_a_cap_that_is_lowered_binds_the_very_pass_that_reads_it():
    world = with_a_node(gitops(m.node_pool(limits={"nodes": 9}), CLASS))
    most = peak(world)
    world.cluster.apply(m.node_pool(limits={"nodes": 2}), m.deployment("more", 6, alone=True))
    world.run(10 * MINUTE)
    assert most == [2]
    assert "2 of 2 nodes" in next(iter(told(world, "CapReached").values()))


def test_the_annotation_gives_the_fields_that_karpenters_crds_would_drop():
    pool = annotated(m.node_pool(limits={"cpu": 8}), "limits: {hourlyCost: 1.5}\nnodeCost: 0.25")
    compiled = in_force(gitops(pool, CLASS)).config.pools["default"]
    assert compiled.limits.amounts == {"cpu": 8000, "hourlyCost": 1_500_000}
    assert compiled.node_cost == 0.25


def test_only_the_buffers_of_the_listed_namespaces_count():
    theirs = buffer("theirs", namespace="guest", podTemplateRef={"name": "runner"}, replicas=900)
    objects = (POOL, CLASS, *runners(1), theirs, pod_template(namespace="guest"))
    world = gitops(*objects, bufferNamespaces=["default"])
    assert [buffer.key for buffer in in_force(world).config.buffers] == ["default/runners"]
    assert "not among the Settings' bufferNamespaces" in ready(world, "CapacityBuffer", "theirs")
    assert len(world.ec2.machines) == 1

    kubectl_apply(world, pod_template(cpu="two"))
    assert "PodTemplate/default/runner: template.spec" in ready(world, "CapacityBuffer", "runners")
    settings = m.settings(source="Cluster")
    world.configure([*(d for d in in_force(world).documents if d["kind"] != "Settings"), settings])
    world.run(MINUTE)
    assert in_force(world).config.buffers == ()


def lease(world, renewed_ago):
    renewed = (world.clock.now() - timedelta(seconds=renewed_ago)).isoformat()
    metadata = {"name": "karpenter-leader-election", "namespace": "kube-system"}
    spec = {"holderIdentity": "karpenter-0", "renewTime": renewed}
    return {"kind": "Lease", "metadata": metadata, "spec": spec}


def test_beside_a_live_karpenter_nothing_is_stored_launched_or_removed():
    world = with_a_node(gitops())
    version = in_force(world).version
    world.cluster.apply(lease(world, -10 * MINUTE), m.node_pool(weight=5), m.pod("late", cpu="9"))
    world.cluster.scale("default/web", 0)
    world.run(10 * MINUTE)
    assert len(world.ec2.machines) == len(world.ec2.live()) == 1
    assert in_force(world).version == version
    assert "it holds the Lease kube-system/karpenter-leader-election" in problems(world)
    assert runs_all(world)
    assert Control(world.table).switches().pauses.launches == frozenset()
    assert in_force(world).config.pools["default"].weight == 5


def test_a_lease_is_no_sign_of_karpenter_in_a_cluster_without_its_node_claims():
    world = world_of()
    fail_lists(world, "nodeclaims", 404)
    world.cluster.apply(lease(world, -10 * MINUTE))
    assert ready(with_a_node(gitops(world=world))) == "True: In force"


def test_our_crds_alone_leave_no_pod_to_karpenter_while_the_source_is_the_table():
    world = world_of()
    fail_lists(world, "nodeclaims", 404)
    world.cluster.apply(POOL)
    assert problems(with_a_node(world)) == ""


def test_shadow_mode_reads_the_objects_beside_karpenter_and_writes_nothing_on_them():
    world = world_of()
    world.cluster.apply(lease(world, -10 * MINUTE))
    gitops(world=world, mode="Shadow")
    assert list(in_force(world).config.pools) == ["default"]
    assert (stored(world, "NodePool", "default")["status"], world.cluster.events) == ({}, [])


def test_a_pool_of_eks_auto_mode_is_left_alone():
    world = gitops(POOL, CLASS, AUTO_MODE_POOL)
    assert list(in_force(world).config.pools) == ["default"]
    assert (stored(world, "NodePool", "auto")["status"], problems(world)) == ({}, "")


def test_a_status_that_cannot_be_written_stops_nothing_and_is_written_later():
    world, is_refused = world_of(), [True]

    def gate(call, send):
        if is_refused and call.arguments.get("path", "").endswith("/status"):
            raise KubeError(403, "forbidden")
        return send()

    world.gates.append(gate)
    with_a_node(gitops(world=world))
    assert "cannot write the status of NodePool/default" in problems(world)
    is_refused.clear()
    world.run(2 * MINUTE)
    assert ready(world) == "True: In force"


def test_an_idle_pass_adds_six_lists_and_no_other_call():
    def calls_of_an_idle_pass(world):
        world.run(2 * MINUTE)
        calls = []
        world.gates.append(lambda call, send: calls.append(call) or send())
        world.run(MINUTE)
        lists = sum(call.service == KUBERNETES for call in calls)
        return lists, len(calls) - lists

    lists, others = calls_of_an_idle_pass(world_of())
    assert calls_of_an_idle_pass(gitops()) == (lists + 6, others)
