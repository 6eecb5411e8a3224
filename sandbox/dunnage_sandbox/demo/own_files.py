"""Runs the demo on the user's pools and manifests, fitted to the sandbox's account."""

from collections.abc import Iterator, Sequence
from typing import Any

from dunnage.config.builtin_catalog import builtin_document
from dunnage.kube.manifests import KINDS
from dunnage.kube.transport import Json
from dunnage.model.catalog import Catalog
from dunnage.model.node_classes import Family, NodeClass
from dunnage_cli.failures import BAD_INPUT, Failure
from dunnage_cli.inputs.files import read_objects
from dunnage_cli.inputs.validation import Inputs, validated
from dunnage_cli.terminal import complain, counted, show
from dunnage_sandbox import manifests
from dunnage_sandbox.account.account import Account
from dunnage_sandbox.cluster.reading import owner_of
from dunnage_sandbox.cluster.store import merged
from dunnage_sandbox.delays import Delays
from dunnage_sandbox.demo.runner import DemoRunner
from dunnage_sandbox.timeline import Timeline
from dunnage_sandbox.world import World

MOST_PODS = 1000

_LEFT_OUT = {
    "Node": "the cluster starts with no nodes",
    "CSINode": "the cluster starts with no nodes",
    "LimitRange": "the simulated cluster does not apply its defaults",
    "RuntimeClass": "the simulated cluster does not apply its overhead",
}
_OF_THE_ACCOUNT = ("subnetSelectorTerms", "securityGroupSelectorTerms", "role")


def run(paths: Sequence[str], values: Sequence[str] | None) -> None:
    """Runs the pools and workloads in these files, then deletes the workloads."""
    sources, faults = read_objects(paths)
    inputs = validated(sources, values, faults=faults)
    if not inputs.config.pools:
        raise Failure("the input has no NodePool", BAD_INPUT)
    if (pods := len(inputs.cluster.pods)) > MOST_PODS:
        cause = f"the demo runs up to {MOST_PODS:,} pods, not {pods:,}: use `dunnage plan`"
        raise Failure(cause, BAD_INPUT)
    objects = [_without_nulls(read.document) for read in sources if _is_read(read.document)]
    for warning in (*inputs.warnings, *dict.fromkeys(_differences(inputs, objects))):
        complain(warning, warning=True)
    show(["Your classes get the sandbox's subnets, security group, role and images."])

    clock = Timeline()
    world = World(clock, Account(clock, _document(inputs.catalog)), delays=Delays())
    pools = inputs.config.pools.values()
    world.kubelets.startup_taints = {taint.key for pool in pools for taint in pool.startup_taints}
    runner = DemoRunner(world, [_fitted(item, inputs, world.account) for item in inputs.documents])
    world.cluster.apply(*_to_apply(objects))
    if any(not pod.belongs_to_node for pod in inputs.cluster.pods):
        runner.announce("Your manifests are applied to a cluster with no nodes")
    else:
        runner.announce("Your files have no workloads, so 20 sample pods arrive")
        anywhere = [{"key": taint.key, "operator": "Exists"} for p in pools for taint in p.taints]
        world.cluster.apply(manifests.deployment("sample", 20, cpu="500m", tolerations=anywhere))
    runner.run_step()
    runner.show_ledger()
    runner.delete_workloads()
    runner.show_summary()


def _is_read(document: Json) -> bool:
    group = str(document.get("apiVersion", "")).rpartition("/")[0]
    return document["kind"] in KINDS and ("." not in group or group == KINDS[document["kind"]])


def _without_nulls(value: Any) -> Any:
    """Returns a document without the keys that were left blank, as an API server stores it."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value if item is not None]
    return value


def _differences(inputs: Inputs, objects: Sequence[Json]) -> Iterator[str]:
    for kind, why in _LEFT_OUT.items():
        if count := sum(document["kind"] == kind for document in objects):
            yield f"leaving out {counted(count, kind)}: {why}"
    if any(document.get("spec", {}).get("volumeClaimTemplates") for document in objects):
        yield "volumeClaimTemplates are left out: the simulated cluster makes no volumes"
    if inputs.config.settings.shadow:
        yield "the demo runs in mode Active: in mode Shadow nothing would be launched"
    if inputs.config.settings.limits.nodes_by_subnet:
        yield "nodesPerSubnet is not applied: the sandbox has other subnets"
    for name, node_class in inputs.config.classes.items():
        if node_class.address_terms:
            yield f"class {name} gets no Elastic IPs: the sandbox does not know how many you have"
        if node_class.reservation_terms:
            yield f"class {name} finds no capacity reservations in the sandbox"


def _document(catalog: Catalog) -> Json:
    """Returns the built-in catalog, in the zones that the input names."""
    builtin = builtin_document(full=True)
    types = [item for item in builtin["instanceTypes"] if item["InstanceType"] in catalog.types]
    prices = {offering["instanceType"]: offering for offering in builtin["offerings"]}
    return builtin | {
        "region": catalog.region,
        "instanceTypes": types,
        "zones": [{"name": name, "id": zone_id} for name, zone_id in catalog.zones.items()],
        "offerings": [prices[name] | {"zone": zone} for name, zone in catalog.offerings],
    }


def _fitted(document: Json, inputs: Inputs, account: Account) -> Json:
    if document["kind"] == "Settings":
        return merged(document, {"spec": {"mode": "Active"}})
    if document["kind"] != "EC2NodeClass":
        return document
    ours = manifests.node_class()["spec"]
    spec = {name: ours[name] for name in _OF_THE_ACCOUNT} | {
        "instanceProfile": None,
        "elasticIPSelectorTerms": None,
        "amiSelectorTerms": _images(inputs.config.classes[document["metadata"]["name"]], account),
    }
    return merged(document, {"spec": spec})


def _images(node_class: NodeClass, account: Account) -> list[Json]:
    if alias := node_class.image_terms[0].alias:
        return [{"alias": alias.partition("@")[0] + "@latest"}]
    if node_class.family is not Family.CUSTOM:
        return [{"alias": f"{node_class.family.lower()}@latest"}]
    architectures = ("x86_64", "arm64")
    return [{"id": account.images.add(f"{node_class.name}-{a}", a)} for a in architectures]


def _to_apply(objects: Sequence[Json]) -> Iterator[Json]:
    """Yields the objects as new ones. A pod whose workload is in the input is left to it."""
    names = {(document["kind"], document.get("metadata", {}).get("name")) for document in objects}
    for document in sorted(objects, key=lambda document: document["kind"] == "Pod"):
        owner = owner_of(document)
        kind, name = owner.get("kind"), owner.get("name", "")
        if kind == "ReplicaSet":
            kind, name = "Deployment", name.rpartition("-")[0]
        is_made = document["kind"] == "Pod" and (
            (kind, name) in names or kind in ("DaemonSet", "Node")
        )
        has_ended = document.get("status", {}).get("phase") in ("Succeeded", "Failed")
        if document["kind"] in _LEFT_OUT or is_made or has_ended:
            continue
        metadata = document["metadata"]
        fresh = {
            "name": metadata.get("name") or metadata["generateName"].rstrip("-"),
            "ownerReferences": None,
            "deletionTimestamp": None,
        }
        yield merged(document, {"metadata": fresh, "spec": {"nodeName": None}})
