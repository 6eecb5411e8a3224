"""These tests run on moto's DynamoDB, which was written by others."""

from itertools import count

import boto3
import pytest
from moto import mock_aws

from dunnage.ledger.table import Table
from dunnage_sandbox.dynamodb.client import MemoryDynamoDB

_numbers = count()


@pytest.fixture(scope="module")
def dynamodb():
    with mock_aws():
        yield boto3.client("dynamodb")


@pytest.fixture
def table_name(dynamodb):
    name = f"ledger-{next(_numbers)}"
    dynamodb.create_table(
        TableName=name,
        KeySchema=[
            {"AttributeName": "kind", "KeyType": "HASH"},
            {"AttributeName": "id", "KeyType": "RANGE"},
        ],
        AttributeDefinitions=[{"AttributeName": n, "AttributeType": "S"} for n in ("kind", "id")],
        BillingMode="PAY_PER_REQUEST",
    )
    yield name
    dynamodb.delete_table(TableName=name)


@pytest.fixture
def table(dynamodb, table_name):
    return Table(dynamodb, table_name)


@pytest.fixture
def memory_table():
    """A table on the sandbox's DynamoDB, for comparisons across types, on which moto crashes."""
    return Table(MemoryDynamoDB(), "ledger")
