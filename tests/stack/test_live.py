"""The real clients, against a server on loopback."""

import json
import runpy
import subprocess
import sys
from base64 import urlsafe_b64decode
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import boto3
import pytest
from botocore.exceptions import ClientError

from dunnage.handlers import live
from dunnage_sandbox.account.account import CLUSTER
from tests.stack.stacks import REGION, ROOT, Stack, sample


@pytest.fixture
def server(monkeypatch):
    """It answers with `statuses` in turn, and then with 200."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.statuses.pop(0) if server.statuses else 200)
            self.end_headers()
            self.wfile.write(b"{}")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies, server.statuses = [], []
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_client_retries(server):
    server.statuses.append(500)
    live.outside().client("dynamodb").list_tables()
    assert len(server.bodies) == 2


def test_a_client_without_retries_sends_one_request(server, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "5")
    server.statuses.append(500)
    with pytest.raises(ClientError):
        live.outside().client("dynamodb", retries=False).list_tables()
    assert len(server.bodies) == 1


def test_prices_are_asked_of_a_region_that_has_them():
    clients = live.SessionClients(boto3.Session(region_name="eu-west-2"))
    assert clients("pricing").meta.region_name == "eu-central-1"
    assert clients("eks").meta.region_name == "eu-west-2"


def test_kubernetes_is_reached_with_a_token_for_the_cluster():
    cluster, token = live.outside(lambda cluster, token: (cluster, token())).kube(CLUSTER)
    url = urlsafe_b64decode(token.removeprefix("k8s-aws-v1.") + "==").decode()
    assert cluster == CLUSTER
    assert url.startswith(f"https://sts.{REGION}.amazonaws.com/")
    assert "x-k8s-aws-id" in url


def test_a_notice_about_a_stranger_costs_the_deployed_function_one_read(server, monkeypatch):
    variables = Stack().function("interruption")["Environment"] | {"AWS_REGION": REGION}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    handler = runpy.run_path(ROOT / "functions" / "interruption" / "app.py")["handler"]
    handler(sample("spot-interruption"), None)
    (read,) = server.bodies
    assert (read["TableName"], read["Key"]["id"]) == (
        "dunnage-ledger",
        {"S": "i-0123456789abcdef0"},
    )


def test_the_interruption_function_starts_without_the_planner():
    script = "import runpy, sys; runpy.run_path(sys.argv[1]); print(*sys.modules)"
    command = [sys.executable, "-c", script, ROOT / "functions" / "interruption" / "app.py"]
    loaded = set(subprocess.check_output(command, text=True).split())
    assert "dunnage.controllers.interruption" in loaded
    assert not loaded & {"numpy", "highspy", "dunnage.planning.provisioning"}
