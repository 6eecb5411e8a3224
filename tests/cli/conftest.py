"""The commands, run against a simulated world in place of an account."""

import json
from types import SimpleNamespace

import pytest
import yaml

from dunnage.handlers.dependencies import Dependencies
from dunnage_cli import deployment
from dunnage_cli.main import main
from dunnage_sandbox.account.account import NODE_ROLE
from dunnage_sandbox.dynamodb.client import refusal
from dunnage_sandbox.lambdas import TABLE
from dunnage_sandbox.world import World
from tests.cli.widths import too_wide


class Printed(str):
    """Output in which a phrase is found wherever its lines happen to have been wrapped."""

    def __contains__(self, phrase):
        return super().__contains__(phrase) or phrase in " ".join(self.split())


@pytest.fixture
def world():
    return World(watcher=False)


@pytest.fixture
def outputs(world):
    return {
        "ClusterName": world.account.cluster_name,
        "TableName": TABLE,
        "ReconcilerFunction": "dunnage-reconciler",
        "NodeRoleName": NODE_ROLE,
        "PassableRoleArns": f"arn:aws:iam::123456789012:role/{NODE_ROLE}",
    }


@pytest.fixture
def services(world, outputs):
    """What the operator reaches besides the account. A test may add to these or replace them."""

    def describe_stacks(**request):
        if (name := request["StackName"]) != "dunnage":
            message = f"Stack with id {name} does not exist"
            raise refusal("describe_stacks", "ValidationError", message)
        listed = [{"OutputKey": key, "OutputValue": value} for key, value in outputs.items()]
        arn = f"arn:aws:cloudformation:{world.account.region}:123456789012:stack/{name}/1"
        return {"Stacks": [{"StackId": arn, "Outputs": listed}]}

    def invoke(**request):
        world.lambdas.send("reconciler", json.loads(request["Payload"]))

    return {
        "cloudformation": SimpleNamespace(describe_stacks=describe_stacks),
        "dynamodb": world.lambdas.dynamodb,
        "lambda": SimpleNamespace(invoke=invoke),
        "kubernetes": world.cluster.api,
    }


@pytest.fixture
def dunnage(world, services, monkeypatch, capsys):
    """Runs a command, checks its exit status, and gives `.out`, `.err` and, if asked, `.json`."""
    outside = Dependencies(
        {"AWS_REGION": world.account.region},
        world.clock,
        client=lambda name, retries=True: services.get(name) or world.account.client(name),
        kube=lambda _: services["kubernetes"],
    )
    monkeypatch.setattr(deployment, "reach", lambda _: outside)

    def run(*arguments, status=0):
        ended = main(arguments)
        out, err = map(Printed, capsys.readouterr())
        assert ended == status, out + err
        assert not too_wide(out + err)
        return SimpleNamespace(out=out, err=err, json="json" in arguments and json.loads(out))

    return run


@pytest.fixture
def written(tmp_path):
    """Writes documents to a file, and gives its path."""

    def write(*documents):
        file = tmp_path / "pools.yaml"
        file.write_text(yaml.safe_dump_all(documents))
        return str(file)

    return write


@pytest.fixture
def kubectl(services, monkeypatch):
    """Whatever kubeconfig is named, it leads to the world's cluster."""
    monkeypatch.setattr("dunnage.kube.https.connect_kubeconfig", lambda *_: services["kubernetes"])
