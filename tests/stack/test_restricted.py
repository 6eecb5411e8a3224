"""The stack in an account that demands a boundary, its own key, a VPC and a proxy."""

import json
from contextlib import suppress
from socketserver import StreamRequestHandler, TCPServer
from threading import Thread

import boto3
import pytest
from botocore.exceptions import BotoCoreError

from dunnage.handlers.live import SessionClients
from dunnage.kube import https
from dunnage.kube.transport import KubeError
from dunnage.model.supply import ClusterInfo
from tests.stack.iam import Need, granting
from tests.stack.stacks import ACCOUNT, FUNCTIONS, REGION, Stack

BOUNDARY = f"arn:aws:iam::{ACCOUNT}:policy/boundary"
KEY = f"arn:aws:kms:{REGION}:{ACCOUNT}:key/1234"
NETWORK = {"VpcId": "vpc-1", "SubnetIds": "subnet-1", "ClusterSecurityGroupId": "sg-1"}


def test_a_stack_that_asks_for_none_of_it_has_none_of_it():
    stack = Stack(**NETWORK)
    text = json.dumps([stack.resources, *map(stack.function, FUNCTIONS)])
    assert [word for word in ("Boundary", "Kms", "KMS", "PROXY") if word in text] == []


def test_every_role_has_the_boundary():
    roles = Stack(PermissionsBoundaryArn=BOUNDARY).of_type("AWS::IAM::Role").values()
    assert [role.get("PermissionsBoundary") for role in roles] == [BOUNDARY] * 5


def test_all_that_is_stored_is_under_the_key():
    stack = Stack(KmsKeyArn=KEY)
    assert stack.resources["Ledger"]["SSESpecification"]["KMSMasterKeyId"] == KEY
    assert stack.resources["DeadLetters"]["KmsMasterKeyId"] == KEY
    assert "SqsManagedSseEnabled" not in stack.resources["DeadLetters"]
    assert {group["KmsKeyId"] for group in stack.of_type("AWS::Logs::LogGroup").values()} == {KEY}
    assert {stack.function(name)["KmsKeyArn"] for name in FUNCTIONS} == {KEY}


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_function_may_use_the_key_only_through_a_service(function):
    statements = Stack(KmsKeyArn=KEY).statements(function)
    through_the_table = {"kms:ViaService": f"dynamodb.{REGION}.amazonaws.com"}
    assert granting(statements, Need("kms:Decrypt", KEY, through_the_table))
    assert not granting(statements, Need("kms:Decrypt", KEY))


@pytest.mark.parametrize("is_inside", [False, True])
def test_the_catalog_function_has_the_proxy_only_inside_the_vpc(is_inside):
    stack = Stack(**NETWORK, ProxyHost="proxy.internal", CatalogInVpc=str(is_inside).lower())
    for name in FUNCTIONS:
        function, joins = stack.function(name), is_inside or name != "catalog"
        proxy = "http://proxy.internal:3128" if joins else None
        assert ("VpcConfig" in function, function["Environment"].get("HTTPS_PROXY")) == (
            joins,
            proxy,
        )
        assert ("AttachToTheVpc" in {one["Sid"] for one in stack.statements(name)}) == joins
    rules = stack.resources["FunctionSecurityGroup"]["SecurityGroupEgress"]
    assert [rule["ToPort"] for rule in rules] == [443, 3128]


@pytest.fixture
def proxy(monkeypatch):
    """A proxy on loopback that notes what it is asked for, and connects to nothing."""

    class Handler(StreamRequestHandler):
        def handle(self):
            server.asked.add(self.rfile.readline().decode().split()[1])
            self.wfile.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")

    for name in ("https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    with TCPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = set()
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("direct", "is_proxied"), [(".eks.amazonaws.com", True), ("localhost", False)]
)
def test_the_real_clients_follow_the_functions_variables(proxy, monkeypatch, direct, is_proxied):
    port = proxy.server_address[1]
    stack = Stack(**NETWORK, ProxyHost="127.0.0.1", ProxyPort=port, NoProxy=direct)
    for name, value in stack.function("reconciler")["Environment"].items():
        monkeypatch.setenv(name, value)
    with TCPServer(("127.0.0.1", 0), StreamRequestHandler) as closed:
        target = f"localhost:{closed.server_address[1]}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"https://{target}")
    cluster = ClusterInfo("demo", f"https://{target}", "", "", "1.34")

    def ask_aws():
        SessionClients(boto3.Session(region_name=REGION))("eks", retries=False).list_clusters()

    for ask in (ask_aws, lambda: https.connect(cluster, str).request("POST", "/api", body={})):
        proxy.asked.clear()
        with suppress(BotoCoreError, KubeError):
            ask()
        assert proxy.asked == ({target} if is_proxied else set())
