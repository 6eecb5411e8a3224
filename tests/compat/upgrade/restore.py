"""Rebuilds a recorded moment in today's sandbox, with today's functions deployed."""

import base64
import gzip
import json

from dunnage_sandbox.account.account import Account, document_of
from dunnage_sandbox.cluster.reading import has_condition, is_terminating, node_of
from dunnage_sandbox.dynamodb.client import MemoryDynamoDB
from dunnage_sandbox.lambdas import TABLE
from dunnage_sandbox.timeline import Timeline
from dunnage_sandbox.world import World


def restored(file):
    recording = json.loads(gzip.decompress(file.read_bytes()))
    clock = Timeline()
    account = Account(clock, document_of(recording["types"]))
    _replay_journal(clock, account, recording)
    dynamodb = MemoryDynamoDB()
    world = World(clock, account, dynamodb=dynamodb, watcher=False)
    for item in recording["table"]:
        for value in item.values():
            if "B" in value:
                value["B"] = base64.b64decode(value["B"])
        dynamodb.put_item(TableName=TABLE, Item=item)
    _restore_cluster(world, recording)
    return world


def _replay_journal(clock, account, recording):
    calls = {"launch": account.ec2.launch, "end": account.ec2.end}
    calls |= account.layer["ec2"] | account.layer["ssm"]
    for elapsed, name, arguments, keywords in recording["journal"]:
        clock.sleep(elapsed - clock.elapsed)
        calls[name](*arguments, **keywords)
    clock.sleep(recording["elapsed"] - clock.elapsed)
    account.fleet.tokens.update(recording["tokens"])
    states = {machine.id: machine.state for machine in account.ec2.machines.values()}
    assert states == recording["instances"]


def _restore_cluster(world, recording):
    """Puts the objects back with their uids, and restarts what kubelets had under way."""
    store, lifecycle = world.cluster.store, world.cluster.lifecycle
    store.version = recording["resource_version"]
    for resource, objects in recording["objects"].items():
        store[resource].update(objects)
    world.cluster._workloads._made.update(recording["pods_made"])
    for machine in world.ec2.live():
        node = store["nodes"].get(machine.name)
        if node is None:
            world.kubelets.notice(machine)
        elif not has_condition(node, "Ready"):
            world.clock.after(10, lambda node=node: lifecycle.set_ready(node, True))
    for pod in world.cluster.pods:
        if is_terminating(pod):
            lifecycle.delete(pod)
        elif node_of(pod) and not has_condition(pod, "Ready"):
            lifecycle._start(pod)
    world.cluster._react_soon()
