"""Breaks a deployed stack in the ways that a first installation is commonly broken.

Each function takes a `Stack` that has a configuration, and works on whatever pools and classes that
holds. `BROKEN` has them by name, and each docstring is the line that describes its set-up.
"""

from collections.abc import Callable
from copy import deepcopy

from dunnage.kube.transport import Json
from dunnage.ledger.control import Control
from dunnage.model.labels import CAPACITY_TYPE, ON_DEMAND, SPOT
from dunnage_sandbox.account.account import NODE_ROLE
from dunnage_sandbox.account.fleet import TypePolicy
from dunnage_sandbox.joining import Boot
from dunnage_sandbox.stack import ROLES, Stack


def no_node_access_entry(stack: Stack) -> None:
    """The node role has no access entry, so no node is let in."""
    del stack.world.account.access_entries[ROLES + NODE_ROLE]
    _boot(stack, Boot(joins_after=None))


def no_function_access_entry(stack: Stack) -> None:
    """The reconciler's role has no access entry."""
    del stack.world.account.access_entries[ROLES + "reconciler"]


def missing_rbac(stack: Stack) -> None:
    """Access reviews find that the reconciler may not evict pods."""
    stack.withheld.add(("dunnage:reconciler", "create", "pods/eviction"))


def private_endpoint(stack: Stack) -> None:
    """The cluster's endpoint is private, and the functions are outside its VPC."""
    access = {"endpointPublicAccess": False, "endpointPrivateAccess": True}
    stack.world.account.endpoint_access |= access
    stack.world.outages.begin("kubernetes")


def unlisted_key(stack: Stack) -> None:
    """The account's default EBS key is not among the stack's VolumeKeyArns."""
    diagnostics = stack.world.account.diagnostics
    key = diagnostics.add_key("volumes", stack.world.account.region)
    diagnostics.default_key, key.is_denied = key.arn, True


def denied_key(stack: Stack) -> None:
    """The volumes' key is among VolumeKeyArns, but its own policy denies the reconciler."""
    unlisted_key(stack)
    stack.parameters["VolumeKeyArns"] = stack.world.account.diagnostics.default_key


def unlisted_parameter(stack: Stack) -> None:
    """The classes' image is in an SSM parameter that is not among ImageParameterArns."""
    account = stack.world.account
    image = account.images.add("own-image")
    account.client("ssm").put_parameter(Name="/images/own", Value=image, Type="String")
    own = {"amiFamily": "AL2023", "amiSelectorTerms": [{"ssmParameter": "/images/own"}]}
    _amend(stack, "EC2NodeClass", lambda spec: spec.update(own))


def full_subnets(stack: Stack) -> None:
    """No subnet has a free address."""
    for subnet in stack.world.account.network.subnets.values():
        subnet.free = 0


def used_up_quota(stack: Stack) -> None:
    """The account's vCPU quotas allow no further instance."""
    stack.world.account.market.quotas |= {ON_DEMAND: 0, SPOT: 0}


def no_spot_role(stack: Stack) -> None:
    """The pools allow only spot, and the account has no spot service role."""

    def only_spot(spec: Json) -> None:
        node = spec["template"]["spec"]
        others = [term for term in node.get("requirements", ()) if term["key"] != CAPACITY_TYPE]
        node["requirements"] = [*others, {"key": CAPACITY_TYPE, "operator": "In", "values": [SPOT]}]

    stack.world.account.fleet.has_spot_role = False
    _amend(stack, "NodePool", only_spot)


def denied_launches(stack: Stack) -> None:
    """A service control policy denies every launch."""
    stack.world.account.fleet.policy = TypePolicy(denied=["*"], manner="refuse")


def unreachable_api_server(stack: Stack) -> None:
    """Nodes have no route to the API server."""
    endpoint = stack.world.account.cluster.endpoint
    _boot(stack, Boot(joins_after=None), f"nodeadm: dial tcp {endpoint}: i/o timeout")


def failing_raid_script(stack: Stack) -> None:
    """The classes stripe two volumes, and one of them never appears."""
    striped = {"aggregate": "RAID0", "stripes": 2}
    _amend(stack, "EC2NodeClass", lambda spec: spec.update(ephemeralStorage=striped))
    _boot(stack, Boot(joins_after=None), "dunnage-raid0: /dev/xvdc did not appear")


def no_network_plugin(stack: Stack) -> None:
    """Nodes join, and stay NotReady."""
    _boot(stack, Boot(ready_after=24 * 3600))


def less_room(stack: Stack) -> None:
    """User data reserves CPU that the class does not state."""
    _boot(stack, Boot(short={"cpu": "500m"}))


def smaller_disk(stack: Stack) -> None:
    """Kubelet's filesystem is smaller than its volume."""
    _boot(stack, Boot(short={"ephemeral-storage": "10Gi"}))


def removed_label(stack: Stack) -> None:
    """An agent removes a label that plans count on."""
    _boot(stack, Boot(labels={CAPACITY_TYPE: None}))


def unlisted_taint(stack: Stack) -> None:
    """An agent taints new nodes, and never lifts the taint."""
    _boot(stack, Boot(taints=["example.com/agent-not-ready:NoSchedule"]))


BROKEN: dict[str, Callable[[Stack], None]] = {
    setup.__name__.replace("_", "-"): setup
    for setup in (
        *(no_node_access_entry, no_function_access_entry, missing_rbac, private_endpoint),
        *(unlisted_key, denied_key, unlisted_parameter, denied_launches),
        *(full_subnets, used_up_quota, no_spot_role),
        *(unreachable_api_server, failing_raid_script, no_network_plugin),
        *(less_room, smaller_disk, removed_label, unlisted_taint),
    )
}


def _boot(stack: Stack, boot: Boot, *console: str) -> None:
    stack.world.kubelets.boot = lambda _: boot
    stack.world.account.diagnostics.console = lambda _: console


def _amend(stack: Stack, kind: str, change: Callable[[Json], None]) -> None:
    """Applies the configuration again, with a change to the spec of each object of one kind."""
    control = Control(stack.world.table)
    applied = control.applied(control.switches().config_version)
    documents = deepcopy(list(applied.documents if applied else ()))
    for document in documents:
        if document["kind"] == kind:
            change(document["spec"])
    stack.world.configure(documents)
