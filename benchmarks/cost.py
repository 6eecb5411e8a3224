"""What Dunnage itself costs a month at idle, from an hour of its real handlers in the sandbox.

CPU time, calls, table units and log bytes are measured. How much slower Lambda is and how long AWS
and Kubernetes take to answer are assumed, and the prices are us-east-1's list prices.
"""

import argparse
import gzip
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import ceil
from pathlib import Path
from statistics import mean
from typing import Any

from dunnage_sandbox import manifests
from dunnage_sandbox.account.account import Account
from dunnage_sandbox.cpu_time import CpuCosts, CpuMeter
from dunnage_sandbox.gates import Call, Invocation
from dunnage_sandbox.timeline import Timeline
from dunnage_sandbox.world import World

HOURS = 730
MEMORY_MB = {"reconciler": 1769, "watcher": 256, "catalog": 1024}
CATALOG_EVERY_HOURS = 3

_GB_SECOND, _REQUEST = 0.0000133334, 0.20e-6
_READ_UNIT, _WRITE_UNIT = 0.125e-6, 0.625e-6
_MB_OF_ONE_CPU = 1769
_SLOWER = 2  # a Lambda vCPU against a core of this machine
_WAITS = {"dynamodb": 0.01, "describe_instances": 1.0, "get_products": 1.0}  # seconds a call
_OTHER_WAIT = 0.2
_PODS_A_NODE = 20


@dataclass
class Usage:
    """The calls and table units of one invocation."""

    calls: Counter[str] = field(default_factory=Counter)
    read_units: int = 0
    write_units: int = 0


class Meter:
    """A sandbox gate that records each invocation's usage, and makes each call wait."""

    def __init__(self, world: World) -> None:
        self.usage: dict[Invocation, Usage] = defaultdict(Usage)
        self._dynamodb = world.lambdas.dynamodb
        self._clock = world.clock

    def __call__(self, call: Call, send: Callable[[], Any]) -> Any:
        self._clock.sleep(_WAITS.get(call.operation, _WAITS.get(call.service, _OTHER_WAIT)))
        usage = self.usage[call.invocation]
        usage.calls[call.service] += 1
        reply = send()
        if call.operation in ("get_item", "query"):
            items = reply.get("Items", [reply.get("Item", {})])
            usage.read_units += max(1, ceil(sum(map(_size, items)) / 4096))
        elif call.operation == "transact_write_items":
            writes = (write for item in call.arguments["TransactItems"] for write in item.values())
            usage.write_units += 2 * sum(map(self._write_units, writes))
        elif call.service == "dynamodb":
            usage.write_units += self._write_units(call.arguments)
        return reply

    def _write_units(self, write: Mapping[str, Any]) -> int:
        item = write.get("Item")
        if item is None:
            stored = self._dynamodb.get_item(
                TableName=write["TableName"], Key=write["Key"], ConsistentRead=True
            )
            item = stored.get("Item", {})
        return max(1, ceil(_size(item) / 1024))


def _size(item: Mapping[str, Mapping[str, Any]]) -> int:
    """Returns an item's bytes, a little over DynamoDB's count, which packs values more tightly."""
    values = [value for typed in item.values() for value in typed.values()]
    return sum(map(len, item)) + sum(
        len(value if isinstance(value, bytes) else str(value)) for value in values
    )


def settled_world(nodes: int, catalog: Mapping[str, Any] | None) -> World:
    """Returns full nodes in an open pool, so that every pass looks for savings and finds none."""
    clock = Timeline()
    vcpus = {function: _share_of_a_core(function) for function in MEMORY_MB}
    world = World(clock, Account(clock, catalog), cpu=CpuCosts(vcpus=vcpus))
    world.configure([manifests.node_pool(), manifests.node_class()])
    world.cluster.apply(manifests.daemon_set("agent"))
    world.cluster.apply(manifests.deployment("anchor", nodes, cpu="2", memory="8Gi", alone=True))
    for index in range(_PODS_A_NODE - 2):
        small = manifests.deployment(f"app-{index}", nodes, cpu="50m", memory="128Mi")
        world.cluster.apply(small)
    world.run(3600 - 1)
    return world


def _share_of_a_core(function: str) -> float:
    return min(1, MEMORY_MB[function] / _MB_OF_ONE_CPU) / _SLOWER


def report(usages: Mapping[Invocation, Usage], cpu_meter: CpuMeter) -> None:
    """Prints each function's monthly cost, from an hour of its invocations."""
    print("| Function | CPU s | Calls | Billed s | Read units | Write units | Lambda | DynamoDB |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    totals, log_bytes = {}, 0.0
    for function, memory in MEMORY_MB.items():
        own = {
            invocation: usage
            for invocation, usage in usages.items()
            if invocation.function == function
        }
        runs = HOURS / CATALOG_EVERY_HOURS if function == "catalog" else HOURS * len(own)
        seconds = mean((run.ended or run.deadline) - run.started for run in own)
        reads = mean(usage.read_units for usage in own.values())
        writes = mean(usage.write_units for usage in own.values())
        calls = mean(usage.calls.total() for usage in own.values())
        cpu = mean(cpu_meter.spent[invocation] for invocation in own)
        compute = runs * (seconds * memory / 1024 * _GB_SECOND + _REQUEST)
        table = runs * (reads * _READ_UNIT + writes * _WRITE_UNIT)
        totals[function] = compute + table
        log_bytes += runs * mean(sum(map(len, invocation.lines)) for invocation in own)
        print(
            f"| {function} | {cpu:.2f} | {calls:.0f} | {seconds:.1f} | {reads:.0f} | {writes:.0f} "
            f"| ${compute:.2f} | ${table:.2f} |"
        )
    total = sum(totals.values())
    print(f"\n${total:.2f} a month with the watcher, ${total - totals['watcher']:.2f} without.")
    print(f"{log_bytes / 1e6:.0f} MB of logs a month, besides Lambda's own lines.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=100)
    parser.add_argument("--catalog", type=Path, help="gzipped; by default the built-in one")
    arguments = parser.parse_args()
    catalog = arguments.catalog and json.loads(gzip.decompress(arguments.catalog.read_bytes()))

    world = settled_world(arguments.nodes, catalog)
    machines, since = set(world.ec2.live()), world.clock.elapsed
    world.gates.append(meter := Meter(world))
    world.lambdas.invoke("catalog")
    world.run(3600 + 70)
    if set(world.ec2.live()) != machines or world.cluster.pending:
        raise SystemExit("the cluster was not idle")
    types = len(world.account.document["instanceTypes"])
    print(f"{len(machines)} nodes, {len(world.cluster.pods)} pods, {types} instance types.\n")
    usages = {
        invocation: usage
        for invocation, usage in meter.usage.items()
        if since <= invocation.started < since + 3600
    }
    assert world.cpu_meter
    report(usages, world.cpu_meter)


if __name__ == "__main__":
    main()
