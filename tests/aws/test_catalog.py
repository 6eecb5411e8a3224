import gzip
import json
from datetime import timedelta
from types import SimpleNamespace

import pytest

from dunnage.aws.errors import AwsError
from dunnage.aws.prices import pricing_region, spot_prices
from dunnage.config.catalog import parse_catalog
from dunnage.controllers.catalog import refresh
from dunnage.handlers.catalog import handle
from dunnage.handlers.dependencies import Dependencies
from dunnage.ledger.catalogs import Catalogs
from dunnage.ledger.table import Table
from dunnage_sandbox.account.account import Account, document_of
from dunnage_sandbox.account.on_moto import moto_account
from dunnage_sandbox.dynamodb.client import MemoryDynamoDB, refusal
from tests.aws.builders import failing
from tests.builders import NOW, ZONE_A, ZONE_B


@pytest.fixture
def dynamodb():
    return MemoryDynamoDB()


@pytest.fixture
def table(dynamodb):
    return Table(dynamodb, "ledger")


def refreshed(table, account, clock):
    refresh(table, account.client, account.region, clock, lambda: None)
    return Catalogs(table).load()


def test_a_refresh_over_many_pages_stores_what_the_region_sells(table, clock):
    with moto_account(clock) as account:
        stored = refreshed(table, account, clock)

    sold = parse_catalog(account.document)
    assert len(stored.types) > 300
    assert (stored.types, stored.offerings) == (sold.types, sold.offerings)
    assert (stored.zones, stored.approximate) == (sold.zones, False)


def test_a_whole_region_fits_one_item_and_keeps_its_metal(table, clock, shared_data):
    packed = (shared_data / "catalog-us-east-1.json.gz").read_bytes()
    document = json.loads(gzip.decompress(packed))

    stored = refreshed(table, Account(clock, document), clock)

    assert stored.offerings == parse_catalog(document).offerings
    assert stored.types["m5.metal"].metal


def test_a_type_is_sold_only_where_it_is_offered_and_spot_only_where_it_has_a_price(table, clock):
    account = Account(clock, document_of(["m5.large"]))
    del account.market.offerings["m5.large", ZONE_A]
    offering = account.market.offerings["m5.large", ZONE_B]
    account.market.offerings["m5.large", ZONE_B] = offering | {"spot": None}

    offerings = refreshed(table, account, clock).offerings

    assert ("m5.large", ZONE_A) not in offerings
    assert (offerings["m5.large", ZONE_B].on_demand, offerings["m5.large", ZONE_B].spot) == (
        0.096,
        None,
    )


def test_a_type_that_cannot_be_read_is_left_out(table, account, clock):
    account.market.types["c5.large"] = account.market.types["c5.large"] | {"NetworkInfo": {}}

    assert set(refreshed(table, account, clock).types) == set(account.market.types) - {"c5.large"}


@pytest.mark.parametrize(
    ("service", "operation", "answer"),
    [
        ("pricing", "get_products", failing(refusal("get_products", "AccessDenied", ""))),
        ("pricing", "get_products", lambda **_: {"PriceList": []}),
        ("ec2", "describe_instance_types", lambda **_: {"InstanceTypes": []}),
        ("ec2", "describe_spot_price_history", failing(refusal("history", "Unavailable", ""))),
    ],
)
def test_an_incomplete_refresh_leaves_the_stored_catalog(
    table, account, clock, service, operation, answer
):
    before = refreshed(table, account, clock)
    clock.sleep(3600)
    account.layer[service][operation] = answer

    with pytest.raises(AwsError):
        refreshed(table, account, clock)

    assert Catalogs(table).load().priced_at == before.priced_at


def test_the_function_stops_before_its_deadline_and_stores_nothing(dynamodb, table, clock):
    account, lines = Account(clock, document_of(["m5.large"])), []
    env = {"DUNNAGE_CLUSTER": "demo", "DUNNAGE_TABLE": "ledger", "AWS_REGION": "us-east-1"}

    def invoke(milliseconds):
        def client(service):
            return dynamodb if service == "dynamodb" else account.client(service)

        context = SimpleNamespace(get_remaining_time_in_millis=lambda: milliseconds)
        handle({}, context, Dependencies(env, clock, client, None, lines.append))

    with pytest.raises(TimeoutError):
        invoke(1000)
    assert Catalogs(table).load() is None

    invoke(300_000)
    assert list(Catalogs(table).load().types) == ["m5.large"]
    assert json.loads(lines[0])["facts"] == {"types": 1, "offerings": 3}


def test_of_several_spot_prices_the_latest_holds():
    history = [
        {
            "InstanceType": "m5.large",
            "AvailabilityZone": ZONE_A,
            "SpotPrice": price,
            "Timestamp": NOW - timedelta(hours=age),
        }
        for price, age in (("0.05", 9), ("0.04", 1), ("0.03", 5))
    ]
    ec2 = SimpleNamespace(describe_spot_price_history=lambda **_: {"SpotPriceHistory": history})

    assert spot_prices(ec2, NOW, lambda: None) == {("m5.large", ZONE_A): 0.04}


def test_prices_are_asked_of_a_region_that_has_the_api():
    asked = map(pricing_region, ("us-west-2", "eu-west-1", "ap-northeast-1", "cn-north-1"))

    assert list(asked) == ["us-east-1", "eu-central-1", "ap-south-1", "cn-northwest-1"]
