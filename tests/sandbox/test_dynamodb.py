"""The in-memory table must answer as moto does, which was written by others."""

import random

import boto3
import pytest
from botocore.exceptions import ClientError
from moto import mock_aws

from dunnage_sandbox.dynamodb.client import MemoryDynamoDB
from dunnage_sandbox.dynamodb.expressions import placeholders

NAMES = {"#kind": "kind", "#id": "id", "#n": "count", "#m": "other", "#s": "state"}
CONDITIONS = [
    "attribute_exists(#id)",
    "attribute_not_exists(#id)",
    "#n = :n",
    "#n <> :n",
    "#n < :n OR #s >= :s",
    "#n <= #m",
    "attribute_not_exists(#n) OR #n > :n AND #s = :s",
    "(attribute_not_exists(#n) OR #n > :n) AND #s <> :s",
]
UPDATES = ["SET #s = :s", "ADD #n :n, #m :n", "REMOVE #n", "SET #m = :n ADD #n :n REMOVE #s"]


@pytest.fixture(scope="module")
def moto_table():
    with mock_aws():
        client = boto3.client("dynamodb")
        client.create_table(
            TableName="ledger",
            KeySchema=[
                {"AttributeName": "kind", "KeyType": "HASH"},
                {"AttributeName": "id", "KeyType": "RANGE"},
            ],
            AttributeDefinitions=[
                {"AttributeName": name, "AttributeType": "S"} for name in ("kind", "id")
            ],
            BillingMode="PAY_PER_REQUEST",
        )
        yield client


def key(identity, kind="row"):
    return {"kind": {"S": kind}, "id": {"S": identity}}


def request(values=None, **fields):
    used = placeholders(" ".join(v for k, v in fields.items() if k.endswith("Expression")))
    names = {name: NAMES[name] for name in used if name in NAMES}
    values = {name: value for name, value in (values or {}).items() if name in used}
    bound = {"ExpressionAttributeNames": names, "ExpressionAttributeValues": values}
    return {"TableName": "ledger", **fields, **{k: v for k, v in bound.items() if v}}


def listing(kind, **fields):
    return request({":k": {"S": kind}}, KeyConditionExpression="#kind = :k", **fields)


def random_action(rng, verb, identity):
    values = {":n": {"N": str(rng.choice([-3, 2, 10]))}, ":s": {"S": rng.choice("xyz")}}
    fields = {"Key": key(identity)}
    if verb == "Put":
        fields = {"Item": key(identity) | {"count": values[":n"], "list": {"L": [{"B": b"x"}]}}}
    if verb == "Update":
        fields["UpdateExpression"] = rng.choice(UPDATES)
    if verb == "ConditionCheck" or rng.random() < 0.6:
        fields["ConditionExpression"] = rng.choice(CONDITIONS)
    return request(values, **fields)


def random_call(rng):
    verb, identity = rng.choice(["Put", "Update", "Delete", "Get", "Transact"]), rng.choice("abc")
    if verb == "Get":
        return "get_item", request(Key=key(identity))
    if verb == "Transact":
        verbs = rng.choices(["Put", "Update", "Delete", "ConditionCheck"], k=2)
        pairs = zip(verbs, rng.sample("abc", 2), strict=True)
        actions = [{verb: random_action(rng, verb, identity)} for verb, identity in pairs]
        return "transact_write_items", {"TransactItems": actions}
    returned = {"ReturnValues": "ALL_NEW"} if verb == "Update" else {}
    return f"{verb.lower()}_item", random_action(rng, verb, identity) | returned


def answer(client, operation, arguments):
    try:
        reply = getattr(client, operation)(**arguments)
    except ClientError as error:
        reasons = [reason["Code"] for reason in error.response.get("CancellationReasons", [])]
        return error.response["Error"]["Code"], reasons
    return {name: reply[name] for name in ("Item", "Items", "Attributes") if reply.get(name)}


def test_random_calls_get_the_answers_that_moto_gives(moto_table):
    rng, memory, refused = random.Random(1), MemoryDynamoDB(), 0
    for _ in range(250):
        call = random_call(rng)
        expected = answer(moto_table, *call)
        assert answer(memory, *call) == expected, call
        refused += isinstance(expected, tuple)

    assert answer(memory, "query", listing("row")) == answer(moto_table, "query", listing("row"))
    assert 50 < refused < 200


def puts(*identities):
    return {"TransactItems": [{"Put": request(Item=key(name, "other"))} for name in identities]}


ONE = {":n": {"N": "1"}}
REFUSED = {
    "an item over 400 KB": ("put_item", request(Item=key("a") | {"b": {"B": bytes(410_000)}})),
    "an empty key": ("put_item", request(Item=key(""))),
    "101 actions": ("transact_write_items", puts(*map(str, range(101)))),
    "one item twice": ("transact_write_items", puts("a", "a")),
    "an unused value": (
        "update_item",
        request(Key=key("a"), UpdateExpression="REMOVE #n") | {"ExpressionAttributeValues": ONE},
    ),
    "an undefined value": ("update_item", request(Key=key("a"), UpdateExpression="SET #n = :n")),
    "an update of the key": (
        "update_item",
        request({":s": {"S": "b"}}, Key=key("a"), UpdateExpression="SET #id = :s"),
    ),
    "doubled parentheses": (
        "delete_item",
        request(ONE, Key=key("a"), ConditionExpression="((#n = :n))"),
    ),
}


@pytest.mark.parametrize("call", REFUSED.values(), ids=REFUSED)
def test_what_moto_finds_invalid_is_invalid(moto_table, call):
    expected = answer(moto_table, *call)
    assert answer(MemoryDynamoDB(), *call) == expected == ("ValidationException", [])


def test_a_query_ends_its_page_near_a_megabyte_and_goes_on_from_there():
    memory = MemoryDynamoDB()
    for identity in "dcbae":
        memory.put_item(**request(Item=key(identity) | {"b": {"B": bytes(390_000)}}))

    first = memory.query(**listing("row"))
    rest = memory.query(**listing("row", ExclusiveStartKey=first["LastEvaluatedKey"]))

    assert [item["id"]["S"] for item in first["Items"]] == list("abc")
    assert [item["id"]["S"] for item in rest["Items"]] == list("de")
    assert "LastEvaluatedKey" not in rest


def test_a_transaction_sent_again_with_its_token_is_made_once():
    memory = MemoryDynamoDB()
    add = {"Update": request(ONE, Key=key("a"), UpdateExpression="ADD #n :n")}
    for _ in range(2):
        memory.transact_write_items(TransactItems=[add], ClientRequestToken="once")

    assert memory.items("ledger") == [key("a") | {"count": {"N": "1"}}]
