"""Checks what must come to hold once the faults have stopped."""

from dunnage.ledger.ledger import Ledger
from dunnage.ledger.nodes import Nodes
from dunnage.model.caps import CLUSTER_NODES
from dunnage_sandbox.cluster import reading


def unconverged(world, waiting, holds):
    """Yields a rule and a detail for each thing that is not yet as it should be."""
    machines = world.ec2.live()
    yield from _idle(world.cluster, machines)
    for name in holds.closed_nodes():
        yield "node left closed", f"{name} has a mark of guided placement"
    for pod in world.cluster.pods:
        runs = pod["status"]["phase"] == "Running" and not reading.is_terminating(pod)
        name = pod["metadata"]["name"]
        if reading.node_of(pod) and not runs:
            yield "pod left waiting", f"{name} is bound and does not run"
        elif not runs and (offering := waiting.offering_for(pod)):
            yield "pod left waiting", f"{name} is pending, with room for {offering}"
    yield from _ledger_errors(world.table, machines)


def _idle(cluster, machines):
    nodes = {reading.instance_of(node): node for node in cluster.nodes}
    for machine in machines:
        node = nodes.pop(machine.id, None)
        if machine.state != "running" or node is None or not reading.has_condition(node, "Ready"):
            yield "leaked instance", f"{machine.id} is {machine.state}, with no ready Node"
        elif all(map(reading.is_daemon, cluster.lifecycle.pods_on(machine.name))):
            yield "leaked instance", f"{machine.id} runs no pod"
    for node in nodes.values():
        yield "leaked Node", f"{node['metadata']['name']} has outlived its instance"


def _ledger_errors(table, machines):
    """Yields each way in which the ledger differs from EC2. Here it is the thing judged."""
    ledger, live = Ledger(table), sorted(machine.id for machine in machines)
    rows = sorted(claim.instance_id or claim.id for claim in ledger.claims.values())
    counted = ledger.used.get(CLUSTER_NODES, 0)
    if rows != live or counted != len(live) or ledger.orders or ledger.miscounted():
        orders = list(ledger.orders)
        yield "leaked slot", f"EC2 has {live}; rows {rows}, count {counted}, orders {orders}"
    if (bound := sorted(Nodes(table).bindings())) != live:
        yield "leaked slot", f"EC2 has {live}; instance items {bound}"
