"""Breaks a deployed stack in the ways that a first installation is commonly broken.

Each function takes a `Stack` that has a configuration, works on whatever pools and classes that
holds, and returns the action that mends it. `BROKEN` has them by name, and each docstring is the
line that describes its set-up.
"""

from collections.abc import Callable, MutableMapping
from copy import deepcopy
from dataclasses import fields, replace
from typing import Any

from dunnage.kube.transport import Json, KubeError
from dunnage.ledger.control import Control
from dunnage.model.labels import CAPACITY_TYPE, ON_DEMAND, SPOT
from dunnage_sandbox.account.fleet import TypePolicy
from dunnage_sandbox.dynamodb.client import refusal
from dunnage_sandbox.gates import KUBERNETES, Call
from dunnage_sandbox.joining import Boot
from dunnage_sandbox.stack import ROLES, Stack

Mend = Callable[[], object]


def no_node_access_entry(stack: Stack) -> Mend:
    """The node role has no access entry, so no node is let in."""
    roles = dict.fromkeys(stack.outputs["PassableRoleArns"].split(","))
    refused = "kubelet: Unable to register node with API server: Unauthorized"
    return both(
        changed(stack.world.account.access_entries, roles),
        booting(stack, Boot(joins_after=None), refused),
    )


def no_function_access_entry(stack: Stack) -> Mend:
    """The reconciler's role has no access entry."""
    return changed(stack.world.account.access_entries, {ROLES + "reconciler": None})


def missing_rbac(stack: Stack) -> Mend:
    """The reconciler may not evict pods."""
    stack.withheld.add(("dunnage:reconciler", "create", "pods/eviction"))
    return stack.apply_rbac


def private_endpoint(stack: Stack) -> Mend:
    """The cluster's endpoint is private, and the functions are outside its VPC."""
    access = {"endpointPublicAccess": False, "endpointPrivateAccess": True}
    return both(
        changed(stack.world.account.endpoint_access, access),
        failing(stack, lambda call: call.service == KUBERNETES, timed_out),
    )


def unlisted_key(stack: Stack) -> Mend:
    """The account's default EBS key is not among the stack's VolumeKeyArns."""
    diagnostics = stack.world.account.diagnostics
    key = diagnostics.add_key("volumes", stack.world.account.region)
    diagnostics.default_key, key.is_denied = key.arn, True

    def mend() -> None:
        stack.add_to_parameter("VolumeKeyArns", key.arn)
        key.is_denied = False

    return mend


def denied_key(stack: Stack) -> Mend:
    """The volumes' key is among VolumeKeyArns, but its own policy denies the reconciler."""
    mend = unlisted_key(stack)
    stack.add_to_parameter("VolumeKeyArns", stack.world.account.diagnostics.default_key)
    return mend


def unlisted_parameter(stack: Stack) -> Mend:
    """The classes' image is in an SSM parameter that is not among ImageParameterArns."""
    account = stack.world.account
    image = account.images.add("own-image")
    account.client("ssm").put_parameter(Name="/images/own", Value=image, Type="String")
    own = {"amiFamily": "AL2023", "amiSelectorTerms": [{"ssmParameter": "/images/own"}]}
    _amend(stack, "EC2NodeClass", lambda spec: spec.update(own))
    return lambda: stack.add_to_parameter("ImageParameterArns", stack.parameter_arn("/images/own"))


def full_subnets(stack: Stack) -> Mend:
    """No subnet has a free address."""
    taken = {subnet: subnet.free for subnet in stack.world.account.network.subnets.values()}
    for subnet in taken:
        subnet.free = 0

    def mend() -> None:
        for subnet, addresses in taken.items():
            subnet.free += addresses

    return mend


def used_up_quota(stack: Stack) -> Mend:
    """The account's vCPU quotas allow no further instance."""
    return changed(stack.world.account.market.quotas, {ON_DEMAND: 0, SPOT: 0})


def no_spot_role(stack: Stack) -> Mend:
    """The pools allow only spot, and the account has no spot service role."""

    def only_spot(spec: Json) -> None:
        node = spec["template"]["spec"]
        others = [term for term in node.get("requirements", ()) if term["key"] != CAPACITY_TYPE]
        node["requirements"] = [*others, {"key": CAPACITY_TYPE, "operator": "In", "values": [SPOT]}]

    _amend(stack, "NodePool", only_spot)
    return changed(vars(stack.world.account.fleet), {"has_spot_role": False})


def denied_launches(stack: Stack) -> Mend:
    """A service control policy denies every launch."""
    fleet = stack.world.account.fleet
    fleet.policy = TypePolicy(denied=["*"], manner="refuse")
    return lambda: setattr(fleet, "policy", TypePolicy())


def unreachable_api_server(stack: Stack) -> Mend:
    """New nodes have no route to the API server."""
    endpoint = stack.world.account.cluster.endpoint
    return booting(stack, Boot(joins_after=None), f"nodeadm: dial tcp {endpoint}: i/o timeout")


def failing_raid_script(stack: Stack) -> Mend:
    """The classes stripe two volumes, and one of them never appears."""
    striped = {"aggregate": "RAID0", "stripes": 2}
    _amend(stack, "EC2NodeClass", lambda spec: spec.update(ephemeralStorage=striped))
    return booting(stack, Boot(joins_after=None), "dunnage-raid0: /dev/xvdc did not appear")


def no_network_plugin(stack: Stack) -> Mend:
    """New nodes join, and stay NotReady."""
    return booting(stack, Boot(ready_after=24 * 3600))


def less_room(stack: Stack) -> Mend:
    """User data reserves CPU that the class does not state."""
    return booting(stack, Boot(short={"cpu": "500m"}))


def smaller_disk(stack: Stack) -> Mend:
    """Kubelet's filesystem is smaller than its volume."""
    return booting(stack, Boot(short={"ephemeral-storage": "10Gi"}))


def removed_label(stack: Stack) -> Mend:
    """An agent removes the label of their capacity type from new nodes."""
    return booting(stack, Boot(labels={CAPACITY_TYPE: None}))


def unlisted_taint(stack: Stack) -> Mend:
    """An agent taints new nodes, and never lifts the taint."""
    return booting(stack, Boot(taints=["example.com/agent-not-ready:NoSchedule"]))


BROKEN: dict[str, Callable[[Stack], Mend]] = {
    setup.__name__.replace("_", "-"): setup
    for setup in (
        *(no_node_access_entry, no_function_access_entry, missing_rbac, private_endpoint),
        *(unlisted_key, denied_key, unlisted_parameter, denied_launches),
        *(full_subnets, used_up_quota, no_spot_role),
        *(unreachable_api_server, failing_raid_script, no_network_plugin),
        *(less_room, smaller_disk, removed_label, unlisted_taint),
    )
}


def booting(stack: Stack, boot: Boot, *console: str) -> Mend:
    """Makes new instances boot with this fault, beside any others, and print these lines."""
    stack.boot_faults.append((boot, console))
    stack.world.kubelets.boot = lambda _: _combined([boot for boot, _ in stack.boot_faults])
    return lambda: stack.boot_faults.remove((boot, console))


def timed_out(call: Call) -> Exception:
    """Returns the error of a request that does not reach the API server."""
    return KubeError(0, f"{call.operation} {call.arguments['path']}: the connection timed out")


def _denied(call: Call) -> Exception:
    code = "UnauthorizedOperation" if call.service == "ec2" else "AccessDeniedException"
    return refusal(call.operation, code, "A policy denies this call.", status=403)


def failing(
    stack: Stack, matches: Callable[[Call], bool], error: Callable[[Call], Exception] = _denied
) -> Mend:
    """Fails the functions' calls that match, by default as a policy would."""

    def gate(call: Call, send: Callable[[], Any]) -> Any:
        if matches(call):
            raise error(call)
        return send()

    stack.world.gates.append(gate)
    return lambda: stack.world.gates.remove(gate)


def changed(mapping: MutableMapping[Any, Any], values: dict[Any, Any]) -> Mend:
    """Sets keys of a mapping, or removes those whose value is None, and returns the undoing."""
    before = {key: mapping.pop(key, None) for key in values}
    mapping.update({key: value for key, value in values.items() if value is not None})
    return lambda: changed(mapping, before)


def both(first: Mend, second: Mend) -> Mend:
    """Returns the action that does two others."""
    return lambda: (first(), second())


def _combined(boots: list[Boot]) -> Boot:
    """Returns the boot that has the faults of all these."""
    combined = sound = Boot()
    for boot in boots:
        for name in (field.name for field in fields(Boot)):
            if (value := getattr(boot, name)) != getattr(sound, name):
                value = getattr(combined, name) | value if isinstance(value, dict) else value
                combined = replace(combined, **{name: value})
    return combined


def _amend(stack: Stack, kind: str, change: Callable[[Json], None]) -> None:
    """Applies the configuration again, with a change to the spec of each object of one kind."""
    control = Control(stack.world.table)
    applied = control.applied(control.switches().config_version)
    documents = deepcopy(list(applied.documents if applied else ()))
    for document in documents:
        if document["kind"] == kind:
            change(document["spec"])
    stack.world.configure(documents)
