"""Causes the incidents that a working stack can meet.

Each function takes a `Stack`, and perhaps one more argument. It returns the action that mends the
fault, or None if it cannot be undone. `FAULTS` has them by name, with the broken set-ups, and each
docstring is the line that describes its fault.
"""

from collections.abc import Callable
from datetime import timedelta
from itertools import count
from typing import Any

from dunnage.ledger.counters import KIND, name_of
from dunnage.ledger.nodes import NODE, Nodes
from dunnage.ledger.table import Write
from dunnage.model.caps import CLUSTER_NODES
from dunnage_sandbox import manifests
from dunnage_sandbox.account.fleet import TypePolicy
from dunnage_sandbox.account.machines import Impairment, Machine
from dunnage_sandbox.gates import KUBERNETES, Call
from dunnage_sandbox.joining import Boot
from dunnage_sandbox.lambdas import TABLE
from dunnage_sandbox.outages import Service
from dunnage_sandbox.setups import BROKEN, Mend, booting, changed, failing, timed_out
from dunnage_sandbox.stack import Stack

_CATALOG_ROW = ("catalog", "current")
_SLOW_LIST_SECONDS = 10
_PRICE_CALLS = ("get_products", "describe_spot_price_history")


def no_rbac(stack: Stack) -> Mend:
    """The roles of rbac.yaml are deleted."""
    stack.without_rbac |= {"reconciler", "watcher", "interruption"}
    return stack.apply_rbac


def no_watcher_rbac(stack: Stack) -> Mend:
    """The watcher's ClusterRole is deleted."""
    stack.without_rbac.add("watcher")
    return stack.apply_rbac


def watcher_cut_off(stack: Stack) -> Mend:
    """The watcher cannot reach the API server."""
    return failing(
        stack, lambda call: (call.function, call.service) == ("watcher", KUBERNETES), timed_out
    )


def denied_wake_ups(stack: Stack) -> Mend:
    """A permissions boundary keeps the watcher from invoking the reconciler."""
    return failing(stack, lambda call: (call.function, call.service) == ("watcher", "lambda"))


def throttled_watcher(stack: Stack) -> Mend:
    """Lambda does not run the watcher."""
    return _stopped(stack, "watcher")


def throttled_reconciler(stack: Stack) -> Mend:
    """Lambda does not run the reconciler."""
    return _stopped(stack, "reconciler")


def kubernetes_outage(stack: Stack) -> Mend:
    """The API server fails the functions' requests, and no pod is made or scheduled."""
    return _outage(stack, "kubernetes")


def dynamodb_outage(stack: Stack) -> Mend:
    """DynamoDB fails the functions' calls."""
    return _outage(stack, "dynamodb")


def ec2_outage(stack: Stack) -> Mend:
    """EC2 fails the functions' calls."""
    return _outage(stack, "ec2")


def slow_pod_lists(stack: Stack) -> Mend:
    """The next list of all pods is as slow as a large cluster's, and later ones time out."""
    lists = count()

    def gate(call: Call, send: Callable[[], Any]) -> Any:
        query = call.arguments.get("query") or {}
        is_narrow = "labelSelector" in query or "spec.nodeName" in query.get("fieldSelector", "")
        is_count = str(query.get("limit")) == "1"
        if call.arguments.get("path") == "/api/v1/pods" and not (is_narrow or is_count):
            stack.world.clock.sleep(_SLOW_LIST_SECONDS)
            if next(lists):
                raise timed_out(call)
        return send()

    stack.world.gates.append(gate)
    return lambda: stack.world.gates.remove(gate)


def dead_zone(stack: Stack, zone: str) -> Mend:
    """A zone's nodes turn NotReady, and no new one joins."""
    stack.world.kubelets.fail_zone(zone)
    return lambda: stack.world.kubelets.recover_zone(zone)


def unlisted_zone(stack: Stack, zone: str) -> Mend:
    """EC2 cannot list a zone's instances."""
    return changed(stack.world.ec2.impaired, {zone: Impairment("fail", "fail", "fail")})


def out_of_stock(stack: Stack, types: str) -> Mend:
    """EC2 has none left of these instance types."""
    return changed(stack.world.account.market.stock, {(types, "*", "*"): 0})


def denied_types(stack: Stack, types: str) -> Mend:
    """A policy denies launches of these instance types."""
    fleet = stack.world.account.fleet
    fleet.policy = TypePolicy(denied=[*fleet.policy.denied, types])

    def mend() -> None:
        fleet.policy = TypePolicy(denied=[name for name in fleet.policy.denied if name != types])

    return mend


def broken_types(stack: Stack, types: str) -> Mend:
    """New instances of these types never join."""
    return _among(stack.world.kubelets.never_join, types)


def missing_subnets(stack: Stack) -> Mend:
    """The classes' selectors match no subnet."""
    nothing: dict[str, Any] = {"describe_subnets": lambda **_: {"Subnets": []}}
    return changed(stack.world.account.layer["ec2"], nothing)


def cordoned_nodes(stack: Stack) -> Mend:
    """An agent cordons new nodes."""
    return booting(stack, Boot(cordoned=True))


def static_pod(stack: Stack) -> Mend:
    """New nodes come with a static pod that requests one CPU."""
    return booting(stack, Boot(static_pod={"cpu": "1"}))


def terminated_at_boot(stack: Stack) -> Mend:
    """Some automation terminates each new instance as it starts."""
    ec2 = stack.world.ec2

    def terminate(machine: Machine) -> None:
        if machine.state == "running":
            stack.world.clock.after(15, lambda: ec2.end(machine.id))

    ec2.listeners.append(terminate)
    return lambda: ec2.listeners.remove(terminate)


def refusing_scheduler(stack: Stack, app: str) -> Mend:
    """A scheduler plugin refuses every node to the pods with this label `app`."""
    cluster, is_refusing = stack.world.cluster, {app}
    cluster.refuse(app, on=lambda _: bool(is_refusing))

    def mend() -> None:
        is_refusing.clear()
        for pod in cluster.pending:  # which makes the scheduler try it again
            cluster.store.patch(pod, {})

    return mend


def malformed_pod(stack: Stack) -> None:
    """A pod, `malformed`, has a field that Dunnage cannot read."""
    odd = [{"key": "team", "operator": "Resembles", "value": "a"}]
    stack.world.cluster.apply(manifests.pod("malformed", cpu="1000", tolerations=odd))


def faulty_evictions(stack: Stack) -> Mend:
    """The reconciler's evictions raise an error that Dunnage does not foresee, as a bug would."""
    return failing(
        stack,
        lambda call: (
            call.function == "reconciler" and call.arguments.get("path", "").endswith("/eviction")
        ),
        lambda _: RuntimeError("a simulated bug"),
    )


def damaged_row(stack: Stack, node: Machine) -> None:
    """Someone mistypes the state in a node's row of the ledger."""
    for claim in Nodes(stack.world.table).live():
        if claim.instance_id == node.id:
            stack.world.table.write(Write("Update", NODE, claim.id, {"state": "raedy"}))


def wrong_counter(stack: Stack) -> None:
    """Someone adds 5 to the ledger's count of the cluster's nodes."""
    more = {"used": 5, "revision": 1}
    stack.world.table.write(Write("Update", KIND, name_of(CLUSTER_NODES), add=more))


def emptied_table(stack: Stack) -> None:
    """Someone deletes every row of the table."""
    dynamodb: Any = stack.world.lambdas.dynamodb
    for item in dynamodb.items(TABLE):
        dynamodb.delete_item(TableName=TABLE, Key={"kind": item["kind"], "id": item["id"]})


def stale_catalog(stack: Stack) -> Mend:
    """The catalog function may not call EC2, and last stored a catalog a day ago."""
    yesterday = {"refreshed_at": stack.world.clock.now() - timedelta(days=1)}
    stack.world.table.write(Write("Update", *_CATALOG_ROW, yesterday))
    stack.world.lambdas.invoke("catalog")
    return failing(stack, lambda call: (call.function, call.service) == ("catalog", "ec2"))


def denied_prices(stack: Stack) -> Mend:
    """A policy denies the Pricing API and spot prices, and the stack has none of AWS's yet."""
    stack.world.table.write(Write("Delete", *_CATALOG_ROW))
    stack.world.lambdas.invoke("catalog")
    return failing(stack, lambda call: call.operation in _PRICE_CALLS)


def spot_warning(stack: Stack, node: Machine) -> None:
    """EC2 warns that it takes an instance back, and does so two minutes later."""
    stack.world.reclaim(node.id)


def rebalance_recommendation(stack: Stack, node: Machine) -> None:
    """EC2 recommends moving off an instance."""
    stack.world.recommend_rebalance(node.id)


def retirement(stack: Stack, node: Machine) -> None:
    """AWS Health announces an instance's retirement."""
    stack.world.schedule_retirement(node.id)


def stopped_instance(stack: Stack, node: Machine) -> None:
    """Someone stops an instance."""
    stack.world.ec2.stop(node.id)


def silent_node(stack: Stack, node: Machine) -> Mend:
    """A node's kubelet falls silent."""

    def set_ready(ready: bool) -> None:
        if node.name in stack.world.cluster.store["nodes"] and node.state == "running":
            stack.world.kubelets.set_ready(node.name, ready)

    set_ready(False)
    return lambda: set_ready(True)


def new_image(stack: Stack) -> None:
    """AWS releases new images, so that nodes of a class with `@latest` have drifted."""
    stack.world.account.images.release()


_INCIDENTS: tuple[Callable[..., Mend | None], ...] = (
    *(no_rbac, no_watcher_rbac, watcher_cut_off, denied_wake_ups),
    *(throttled_watcher, throttled_reconciler, kubernetes_outage, dynamodb_outage, ec2_outage),
    *(slow_pod_lists, faulty_evictions),
    *(dead_zone, unlisted_zone, out_of_stock, denied_types, broken_types, missing_subnets),
    *(cordoned_nodes, static_pod, terminated_at_boot, refusing_scheduler, malformed_pod),
    *(damaged_row, wrong_counter, emptied_table, stale_catalog, denied_prices),
    *(spot_warning, rebalance_recommendation, retirement, stopped_instance, silent_node, new_image),
)
FAULTS: dict[str, Callable[..., Mend | None]] = {
    **BROKEN,
    **{fault.__name__.replace("_", "-"): fault for fault in _INCIDENTS},
}


def _outage(stack: Stack, service: Service) -> Mend:
    stack.world.outages.begin(service)
    return lambda: stack.world.outages.end(service)


def _stopped(stack: Stack, function: str) -> Mend:
    """Ends a function's running invocations, and lets no other start."""
    stack.world.lambdas.kill_running(function)
    return _among(stack.world.lambdas.throttled, function)


def _among(members: set[str], member: str) -> Mend:
    members.add(member)
    return lambda: members.discard(member)
