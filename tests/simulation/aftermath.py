"""What must come to hold once the faults have stopped."""

import math

from dunnage.ledger.ledger import Ledger
from dunnage.ledger.nodes import Nodes
from dunnage.model.caps import CLUSTER_NODES
from dunnage_sandbox.cluster import reading
from tests.simulation import caps
from tests.simulation.referee import instance_of
from tests.simulation.scenario import TYPES


def loose_ends(world, scenario, limits):
    """Yields a rule and a detail for each thing that is not yet as it should be."""
    machines = world.ec2.live()
    yield from _idle(world.cluster, machines)
    for pod in world.cluster.pods:
        runs = pod["status"]["phase"] == "Running" and not reading.is_terminating(pod)
        if not runs and (why := _could_run(world, scenario, limits, pod)):
            yield "pod left waiting", f"{pod['metadata']['name']} {why}"
    yield from _misbooked(world.table, machines)


def _idle(cluster, machines):
    nodes = {instance_of(node): node for node in cluster.nodes}
    for machine in machines:
        node = nodes.pop(machine.id, None)
        if machine.state != "running" or node is None or not reading.has_condition(node, "Ready"):
            yield "leaked instance", f"{machine.id} is {machine.state}, with no ready Node"
        elif all(map(reading.is_daemon, cluster.lifecycle.pods_on(machine.name))):
            yield "leaked instance", f"{machine.id} runs no pod"
    for node in nodes.values():
        yield "leaked Node", f"{node['metadata']['name']} has outlived its instance"


def _could_run(world, scenario, limits, pod):
    """Empty if by EC2's list every instance that would hold it would pass a cap."""
    if reading.node_of(pod):
        return "is bound and does not run"
    market, used = world.account.market, caps.used_by(world.ec2.live())
    pool = pod["spec"]["nodeSelector"]["karpenter.sh/nodepool"]
    for name in TYPES[pool]:
        description = market.types[name]
        if description["VCpuInfo"]["DefaultVCpus"] * 1000 <= reading.requests_of(pod)["cpu"]:
            continue
        for key, subnet in world.account.network.subnets.items():
            price = min(market.price(name, subnet.zone, c) for c in scenario.capacity_types[pool])
            more = caps.weight(pool, description, subnet.zone, key, price, caps.SMALLEST_DISK)
            if all(used[cap] + more[cap] <= limits.get(cap, math.inf) for cap in more):
                return f"is pending, with room for a {name} in {subnet.zone}"
    return ""


def _misbooked(table, machines):
    """Here the ledger is the thing judged: it must say just what EC2 says."""
    book, live = Ledger(table), sorted(machine.id for machine in machines)
    rows = sorted(claim.instance_id or claim.id for claim in book.claims.values())
    counted = book.used.get(CLUSTER_NODES, 0)
    if rows != live or counted != len(live) or book.orders or book.miscounted():
        orders = list(book.orders)
        yield "leaked slot", f"EC2 has {live}; rows {rows}, count {counted}, orders {orders}"
    if (bound := sorted(Nodes(table).bindings())) != live:
        yield "leaked slot", f"EC2 has {live}; instance items {bound}"
