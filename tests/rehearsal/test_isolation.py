"""Nothing that is typed in the sandbox reaches the account or cluster that the user has set up.

A server on loopback stands for both, and every setting of the user's leads to it.
"""

import json
import socket
import subprocess
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest
from typer.main import get_command

from dunnage_cli.main import app, main
from dunnage_sandbox import manifests

TARGETED = (
    *("status", "status --watch", "history", "doctor", "catalog", "explain web-0", "plan --live"),
    *("savings --live", "pause", "resume", "drain @web --dry-run", "ledger check"),
    *("ledger rebuild --yes", "apply -f {pools}", "rollback", "snapshot {folder}/{case}-stack"),
)
WITHOUT_STACK = (
    *("import", "plan --live -f {pools}", "savings --live -f {pools}"),
    "snapshot --no-stack {folder}/{case}",
)
ONCE = ("validate -f {pools}", "schema", "demo --help", "uninstall --nodes drain --yes")


@pytest.fixture
def real(tmp_path, monkeypatch):
    """The user's own set-up. `.requests` has what reached it, and `.ran` marks a plugin's run."""
    requests, ran = [], tmp_path / "ran"

    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.command)
            self.send_error(400)

        do_POST = do_PUT = do_GET  # noqa: N815

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Refusing)
    url = f"http://127.0.0.1:{server.server_port}"
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "touch"}
    kubeconfig = {
        "current-context": "prod",
        "contexts": [{"name": "prod", "context": {"cluster": "prod", "user": "prod"}}],
        "clusters": [{"name": "prod", "cluster": {"server": url}}],
        "users": [{"name": "prod", "user": {"exec": plugin | {"args": [str(ran)]}}}],
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    (tmp_path / "aws").write_text(f"[profile prod]\ncredential_process = touch {ran}\n")
    for name, value in {
        "AWS_ENDPOINT_URL": url,
        "AWS_CONFIG_FILE": tmp_path / "aws",
        "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "none",
        "AWS_PROFILE": "prod",
        "AWS_DEFAULT_REGION": "eu-west-1",
        "KUBECONFIG": tmp_path / "kubeconfig",
        "DUNNAGE_STACK": "prod",
    }.items():
        monkeypatch.setenv(name, str(value))
    default = "kubernetes.config.kube_config.KUBE_CONFIG_DEFAULT_LOCATION"  # read at import
    monkeypatch.setattr(default, str(tmp_path / "kubeconfig"))
    Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield SimpleNamespace(requests=requests, ran=ran, address=server.server_address)
    server.shutdown()
    server.server_close()


def test_every_command_runs_on_the_simulation_whatever_the_user_has_set(real, sandbox, tmp_path):
    pools = tmp_path / "pools.json"
    pool = manifests.node_pool(allowed={"node.kubernetes.io/instance-type": ["m5.large"]})
    pools.write_text(json.dumps([pool, manifests.node_class()]))
    kubectl = f"--context prod --kubeconfig {tmp_path}/kubeconfig"
    lines = ["run web", "wait 2m", "kubectl apply -f {pools}"]
    for case, (stack, cluster) in enumerate([("", ""), ("--profile prod", kubectl)]):
        lines += (f"{line} {stack} {cluster}".replace("{case}", str(case)) for line in TARGETED)
        lines += (f"{line} {cluster}".replace("{case}", str(case)) for line in WITHOUT_STACK)
    lines += (*ONCE, "! status --region eu-west-1", "! status --stack prod")

    ran = sandbox("\n".join(lines).format(pools=pools, folder=tmp_path))

    assert (real.requests, real.ran.exists()) == ([], False)
    assert "--profile is not used" in ran.err
    assert "no kubeconfig is read" in ran.err
    assert {line.split()[0] for line in lines} >= get_command(app).commands.keys() - {"sandbox"}


def test_outside_the_sandbox_the_same_set_up_is_reached(real, sandbox):
    sandbox("pause")

    assert (main(["pause"]), real.requests, real.ran.exists()) == (1, ["POST"], False)
    assert (main(["import"]), "GET" in real.requests, real.ran.exists()) == (1, True, True)


def test_a_command_that_found_another_way_out_is_stopped(real, sandbox, monkeypatch):
    ways = [
        lambda: socket.create_connection(real.address),
        lambda: socket.socket().connect(real.address),
        lambda: subprocess.run(["touch", real.ran], check=True),
    ]
    monkeypatch.setattr("dunnage_cli.commands.status.run", lambda *_, **__: ways.pop()())

    ran = sandbox("status\n" * 3, status=1)

    assert ran.err.count("opens no connection and starts no program") == 3
    assert not real.ran.exists()
