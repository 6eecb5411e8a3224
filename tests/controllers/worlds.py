"""Small worlds, and ways to meddle with their calls."""

import json

from dunnage.ledger.ledger import Ledger
from dunnage.model.caps import CLUSTER_NODES
from dunnage_sandbox import manifests as m
from dunnage_sandbox.account.account import Account, document_of
from dunnage_sandbox.timeline import Timeline
from dunnage_sandbox.world import World

ZONE_A, ZONE_B, ZONE_C = ("us-east-1a", "us-east-1b", "us-east-1c")
TYPES = ("m5.large", "m5.xlarge", "m5.2xlarge", "m5.4xlarge")


def world_of(*documents, types=TYPES, **options):
    """A pool and a class named `default` are added unless the documents have their own."""
    clock = Timeline()
    account = Account(clock, document_of(types) if types else None)
    world = World(clock, account, **{"watcher": False} | options)
    configure(world, *documents)
    return world


def configure(world, *documents):
    kinds = {document["kind"] for document in documents}
    defaults = [one for one in (m.node_pool(), m.node_class()) if one["kind"] not in kinds]
    world.configure([*documents, *defaults])


def runs_all(world, within=600):
    world.run(1)  # for workloads to make their pods
    assert world.cluster.pods
    return world.run_until(lambda: not world.cluster.pending, within=within)


def slots(world):
    return Ledger(world.table).used.get(CLUSTER_NODES, 0)


def told(world, reason):
    """The last message of this reason, by the name of the pod or node that it is about."""
    return {
        event["involvedObject"]["name"]: event["message"]
        for event in world.cluster.events
        if event["reason"] == reason
    }


def peak(world):
    """A list that keeps the most instances that EC2 has held at once."""
    most = [len(world.ec2.live())]
    world.ec2.listeners.append(lambda _: most.append(max(most.pop(), len(world.ec2.live()))))
    return most


def meddle(world, operation, gate, times=1):
    """Passes the next calls of one operation through `gate(send)`."""
    left = [times]

    def limited(call, send):
        if call.operation != operation or left[0] <= 0:
            return send()
        left[0] -= 1
        return gate(send)

    world.gates.append(limited)


def before(error):
    def gate(send):
        raise error

    return gate


def after(error):
    def gate(send):
        send()
        raise error

    return gate


def metric(world, name):
    """Returns every value that the reconciler has published for a metric."""
    lines = (line for invocation in world.lambdas.invocations for line in invocation.lines)
    return [json.loads(line)[name][0] for line in lines if f'"{name}":[' in line]


def launch_times(world):
    """Returns a list that keeps the time of each launch from now on, in seconds."""
    times = []

    def note(machine):
        if machine.state == "pending":
            times.append(world.clock.elapsed)

    world.ec2.listeners.append(note)
    return times


def pending_apps(world):
    return sorted(pod["metadata"]["labels"]["app"] for pod in world.cluster.pending)
