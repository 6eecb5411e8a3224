"""Runs whole reconciler invocations on a large cluster, and measures each."""

import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import cycle, islice
from multiprocessing import Pipe
from threading import Thread
from typing import NamedTuple

from botocore.exceptions import ClientError

from benchmarks.latency.instances_xml import described_instances
from benchmarks.reading.server import INSTANCE_TYPE, StandIn
from dunnage.aws.instances import Instances
from dunnage.config.catalog import parse_catalog
from dunnage.controllers.lifecycle.adoption import claim_for
from dunnage.kube.transport import Json
from dunnage.ledger.catalogs import Catalogs
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.status import read_status
from dunnage.model import labels
from dunnage.model.claims import ARRIVING, State
from dunnage.model.pools import Pool, node_labels
from dunnage_sandbox import manifests
from dunnage_sandbox.account.account import NODE_ROLE, Account
from dunnage_sandbox.lambdas import TABLE, Lambdas
from dunnage_sandbox.timeline import Timeline

PENDING = 500
# The name of each, the seconds since the one before, and the pods that are unschedulable.
INVOCATIONS = (
    ("first", 0, 0),  # also records what runs on each node
    ("looking for savings", 600, 0),
    ("idle", 60, 0),
    (f"{PENDING} pods pending", 300, PENDING),
    (f"{PENDING} more, too soon for a review", 5, 2 * PENDING),
)


class Cost(NamedTuple):
    """What one cold invocation has read and used."""

    name: str
    json_mb: float
    cpu_seconds: float
    peak_mb: float


class Stack:
    """The account and the ledger of a cluster whose nodes Dunnage launched."""

    def __init__(self, catalog: Json | None) -> None:
        self.clock = Timeline()
        self.account = Account(self.clock, catalog)
        self.lambdas = Lambdas(self.clock, self.account, kube=None, schedules=())
        self.table = self.lambdas.table
        Catalogs(self.table).put(self.account.document)
        # The nodes that run are in one pool. New pods get another, which may use any type.
        running = manifests.node_pool(allowed={labels.INSTANCE_TYPE: [INSTANCE_TYPE]})
        taints = [{"key": "new", "effect": "NoSchedule"}]
        any_type = manifests.node_pool("new", node={"taints": taints}, weight=10)
        discovery = [{"tags": self.account.discovery_tags}]
        selectors = {"subnetSelectorTerms": discovery, "securityGroupSelectorTerms": discovery}
        self.lambdas.configure(
            [running, any_type, manifests.node_class(role=NODE_ROLE, **selectors)]
        )

    def launch(self, count: int) -> Iterator[tuple[str, Json]]:
        account, ledger = self.account, Ledger(self.table)
        catalog, pool = parse_catalog(account.document), Pool("default", "default")
        tags = {
            labels.TAG_CLUSTER: account.cluster_name,
            labels.TAG_POOL: pool.name,
            labels.TAG_NODE_CLASS: pool.node_class,
        }
        sold = [
            zone for zone in catalog.zones if catalog.price(INSTANCE_TYPE, zone, labels.ON_DEMAND)
        ]
        for _ in range(count // 300):
            for zone in sold:
                account.network.add_subnet(zone, account.discovery_tags)
        subnets = [key for key, subnet in account.network.subnets.items() if subnet.zone in sold]
        for subnet in islice(cycle(subnets), count):
            account.ec2.launch(INSTANCE_TYPE, subnet, {"ImageId": ""}, tags)
        self.clock.sleep(60)
        now, instance_type = self.clock.now(), catalog.types[INSTANCE_TYPE]
        listed = Instances(account.client("ec2"), account.cluster_name).list()
        for index, instance in enumerate(listed.values()):
            claim = claim_for(instance, catalog, None, now)
            ledger.adopt(replace(claim, state=State.READY, node=f"node-{index}", ready_at=now))
            yield (
                instance.id,
                node_labels(pool, catalog, instance_type, instance.zone, labels.ON_DEMAND),
            )

    def invoke(self, endpoint: str) -> Json:
        """Answers the function's calls to AWS until it reports its figures."""
        ours, theirs = Pipe()
        command = [sys.executable, "-m", "benchmarks.reading.function", str(theirs.fileno())]
        env = {
            "DUNNAGE_CLUSTER": self.account.cluster_name,
            "DUNNAGE_TABLE": TABLE,
            "AWS_REGION": self.account.region,
        }
        with subprocess.Popen(command, pass_fds=[theirs.fileno()]), ours:
            theirs.close()
            ours.send((env, self.clock.now(), endpoint))
            while isinstance(message := ours.recv(), tuple):
                ours.send(self._answer(*message))
            return dict(message)

    def _answer(
        self, now: datetime, service: str, operation: str, arguments: Json
    ) -> tuple[object, bytes]:
        """Returns a call's reply or error, and the XML of any instances that it lists."""
        # The account keeps the function's time, or its rate limits would never recover.
        self.clock.sleep((now - self.clock.now()).total_seconds())
        client = self.lambdas.dynamodb if service == "dynamodb" else self.account.client(service)
        try:
            reply = getattr(client, operation)(**arguments)
        except ClientError as error:
            return error, b""
        listed = [
            self.account.ec2.machines[item["InstanceId"]]
            for reservation in reply.get("Reservations", ())
            for item in reservation["Instances"]
        ]
        return reply, described_instances(listed).encode() if listed else b""


def measure(nodes: int, catalog: Json | None) -> Iterator[Cost]:
    """Yields the cost of each of several invocations, one after another on the same cluster."""
    stack = Stack(catalog)
    with StandIn(list(stack.launch(nodes))) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        for name, seconds_later, pending in INVOCATIONS:
            stack.clock.sleep(seconds_later)
            server.pending, server.bytes_sent = pending, 0
            figures = stack.invoke(f"http://127.0.0.1:{server.server_port}")
            ledger, status = Ledger(stack.table), read_status(stack.table)
            launched = ledger.having(*ARRIVING)
            served = sum(sum(claim.bought_for.values()) for claim in launched)
            if status.problems or served != pending or len(ledger.having(State.READY)) != nodes:
                sys.exit("\n".join([f"The {name} pass went wrong:", *figures["lines"][-20:]]))
            yield Cost(name, server.bytes_sent / 1e6, figures["cpu_seconds"], figures["peak_mb"])
        server.shutdown()


def peak_mb(nodes: int, catalog: Json | None) -> float:
    """Returns the peak memory of the worst invocation on a cluster of this many nodes."""
    return max(cost.peak_mb for cost in measure(nodes, catalog))
