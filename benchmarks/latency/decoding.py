"""Measures the CPU time that the real clients add to a call, against servers on loopback.

The sandbox hands a function small Python objects. On Lambda the same call serialises a request,
and decodes JSON or XML that is mostly fields which nobody needs. An item's cost is the CPU time of
reading bulky items through the real client, less that of reading the sandbox's. TLS is left out.
"""

import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import median
from threading import Thread
from types import SimpleNamespace
from typing import Any
from unittest import mock

import boto3

from benchmarks.latency.instances_xml import described_instances
from benchmarks.latency.seeding import world_of
from benchmarks.reading.server import PODS_A_NODE, StandIn
from dunnage.aws.instances import Instances
from dunnage.handlers.live import SessionClients
from dunnage.kube.https import connect
from dunnage.kube.lists import Listing
from dunnage.kube.reader import Reader
from dunnage.kube.transport import Json
from dunnage.ledger.nodes import NODE
from dunnage_sandbox.cluster.reading import instance_of, labels_of
from dunnage_sandbox.cpu_time import CpuCosts
from dunnage_sandbox.delays import Delays
from dunnage_sandbox.lambdas import TABLE
from dunnage_sandbox.world import World

MEMORY_MB = {"reconciler": 1769, "watcher": 256, "interruption": 1024}  # as in template.yaml
_MB_OF_ONE_CPU = 1769


def measure(catalog: Mapping[str, Any] | None, nodes: int = 90) -> CpuCosts:
    """Returns this machine's costs, from the objects of a cluster of this many nodes."""
    world = world_of(nodes, catalog, Delays(), None)
    world.run(1)
    kubernetes, aws = _kubernetes_costs(world), _aws_costs(world)
    return CpuCosts(
        per_call={**kubernetes.per_call, **aws.per_call},
        per_item={**kubernetes.per_item, **aws.per_item},
        vcpus={name: min(size / _MB_OF_ONE_CPU, 1) for name, size in MEMORY_MB.items()},
    )


def _cpu(work: Callable[[], object]) -> float:
    """Returns the median CPU time of some work on this thread, which leaves out the servers'."""
    times = []
    for _ in range(3):
        started = time.thread_time()
        work()
        times.append(time.thread_time() - started)
    return median(times)


@contextmanager
def _serving(server: ThreadingHTTPServer) -> Iterator[str]:
    with server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _kubernetes_costs(world: World) -> CpuCosts:
    nodes, replies = world.cluster.nodes, dict[str, Json]()

    def remembered(method: str, path: str, **request: Any) -> Json:
        if (key := f"{path} {request}") not in replies:
            replies[key] = world.cluster.api.request(method, path, **request)
        return replies[key]

    in_memory: Any = SimpleNamespace(request=remembered)
    machines = [(instance_of(node), dict(labels_of(node))) for node in nodes]
    with _serving(StandIn(machines)) as endpoint:
        real = connect(replace(world.account.cluster, endpoint=endpoint, certificate=""), str)

        def extra(read: Callable[[Reader], object]) -> float:
            return _cpu(lambda: read(Reader(real))) - _cpu(lambda: read(Reader(in_memory)))

        call = _cpu(lambda: list(Listing(real, "/api/v1/namespaces")))
        small = _cpu(lambda: list(Listing(real, "/apis/storage.k8s.io/v1/csinodes"))) - call
        per_item = {
            "pods": extra(lambda reader: reader.cluster(())) / (len(nodes) * PODS_A_NODE),
            "nodes": (extra(Reader.nodes) - call) / len(nodes),
            "": max(small, 0) / len(nodes),
        }
    return CpuCosts({"kubernetes": call}, per_item)


class _Canned(ThreadingHTTPServer):
    """A server that gives the same answer to every request."""

    body = b""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Canned

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Length", str(len(self.server.body)))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_: object) -> None:
        pass


def _aws_costs(world: World) -> CpuCosts:
    server, account = _Canned(("127.0.0.1", 0), _Handler), world.account
    rows = [row for row in world.lambdas.dynamodb.items(TABLE) if row["kind"]["S"] == NODE]  # type: ignore[attr-defined]
    listed = account.ec2.describe_instances()
    in_memory: Any = SimpleNamespace(describe_instances=lambda **_: listed)

    def cpu_with(body: str, work: Callable[[], object]) -> float:
        server.body = body.encode()
        return _cpu(work)

    with _serving(server) as endpoint, mock.patch.dict(os.environ, AWS_ENDPOINT_URL=endpoint):
        clients = SessionClients(boto3.Session("unused", "unused", region_name=account.region))
        ec2, dynamodb = clients("ec2"), clients("dynamodb")
        put = {"TableName": TABLE, "Item": rows[0]}
        fleet = account.fleet.requests[0]
        (config, *_) = fleet["LaunchTemplateConfigs"]
        fleet = fleet | {
            "LaunchTemplateConfigs": [config | {"Overrides": config["Overrides"] * 60}]
        }
        other = cpu_with("<Reply/>", ec2.describe_subnets)
        per_call = {
            **dict.fromkeys(("ec2", "eks", "ssm", "lambda"), other),
            "create_fleet": cpu_with("<Reply/>", lambda: ec2.create_fleet(**fleet)),
            "dynamodb": cpu_with("{}", lambda: dynamodb.put_item(**put)),
            "transact_write_items": cpu_with(
                "{}", lambda: dynamodb.transact_write_items(TransactItems=[{"Put": put}] * 5)
            ),
        }
        query = cpu_with(json.dumps({"Items": rows}), lambda: dynamodb.query(TableName=TABLE))
        instances = cpu_with(
            described_instances(account.ec2.live()), Instances(ec2, account.cluster_name).list
        ) - _cpu(Instances(in_memory, account.cluster_name).list)
    per_item = {"rows": query / len(rows), "instances": instances / len(rows)}
    return CpuCosts(per_call, per_item)
