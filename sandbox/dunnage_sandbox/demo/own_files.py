"""Runs the demo on the user's pools and manifests, fitted to the sandbox's account."""

from collections.abc import Iterator, Sequence

from dunnage.kube.transport import Json
from dunnage.model.node_classes import Family, NodeClass
from dunnage_cli.failures import BAD_INPUT, Failure
from dunnage_cli.inputs.files import read_objects
from dunnage_cli.inputs.validation import Inputs, validated
from dunnage_cli.terminal import complain, show
from dunnage_sandbox import manifests
from dunnage_sandbox.account.account import Account
from dunnage_sandbox.cluster.store import merged
from dunnage_sandbox.delays import Delays
from dunnage_sandbox.demo.own_objects import MOST_PODS as MOST_PODS
from dunnage_sandbox.demo.own_objects import as_new, catalog_document, cluster_objects, left_out
from dunnage_sandbox.demo.runner import DemoRunner
from dunnage_sandbox.timeline import Timeline
from dunnage_sandbox.world import World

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
    objects = cluster_objects(sources)
    for warning in (*inputs.warnings, *dict.fromkeys(_differences(inputs, objects))):
        complain(warning, warning=True)
    show(["Your classes get the sandbox's subnets, security group, role and images."])

    clock = Timeline()
    world = World(clock, Account(clock, catalog_document(inputs.catalog)), delays=Delays())
    pools = inputs.config.pools.values()
    world.kubelets.startup_taints = {taint.key for pool in pools for taint in pool.startup_taints}
    runner = DemoRunner(world, [_fitted(item, inputs, world.account) for item in inputs.documents])
    world.cluster.apply(*as_new(objects))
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


def _differences(inputs: Inputs, objects: Sequence[Json]) -> Iterator[str]:
    yield from left_out(objects)
    if inputs.config.settings.shadow:
        yield "the demo runs in mode Active: in mode Shadow nothing would be launched"
    if inputs.config.settings.limits.nodes_by_subnet:
        yield "nodesPerSubnet is not applied: the sandbox has other subnets"
    for name, node_class in inputs.config.classes.items():
        if node_class.address_terms:
            yield f"class {name} gets no Elastic IPs: the sandbox does not know how many you have"
        if node_class.reservation_terms:
            yield f"class {name} finds no capacity reservations in the sandbox"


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
