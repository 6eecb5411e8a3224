"""A stack whose account denies it AWS's prices, and `dunnage catalog`."""

import json
from datetime import datetime

import pytest
from botocore.exceptions import ConnectTimeoutError

from dunnage.ledger.catalogs import Catalogs
from dunnage_cli.price_sources import prices_phrase, prices_report
from dunnage_sandbox import manifests as m
from dunnage_sandbox.account.account import Account, document_of
from dunnage_sandbox.dynamodb.client import refusal
from dunnage_sandbox.timeline import Timeline
from dunnage_sandbox.world import World
from tests.aws.builders import failing
from tests.controllers.worlds import ZONE_A, configure, runs_all

PRICING, SPOT_HISTORY = ("pricing", "get_products"), ("ec2", "describe_spot_price_history")
DENIED = refusal("get_products", "AccessDeniedException", "an SCP denies it", status=403)
SPOT_POOL = m.node_pool(allowed={"karpenter.sh/capacity-type": ["spot"]})


def priced(on_demand, spot, **fields):
    document = document_of(["m5.large"]) | {"approximate": False} | fields
    offerings = [entry | {"onDemand": on_demand, "spot": spot} for entry in document["offerings"]]
    return document | {"offerings": offerings}


@pytest.fixture
def world():
    clock = Timeline()
    world = World(clock, Account(clock, priced(0.2, 0.03)), watcher=False, fetch_catalog=True)
    configure(world, SPOT_POOL)
    return world


def refuse(world, *calls, error=DENIED):
    for service, operation in calls:
        world.account.layer[service][operation] = failing(error)


def refreshed(world):
    world.lambdas.invoke("catalog")
    world.run(1)
    offering = Catalogs(world.table).load().offerings["m5.large", ZONE_A]
    return offering.on_demand, offering.spot


@pytest.mark.parametrize(
    ("calls", "prices", "sources"),
    [
        ([], (0.2, 0.03), ["AWS", "AWS"]),
        ([PRICING], (0.096, 0.03), ["built-in", "AWS"]),
        ([SPOT_HISTORY], (0.2, 0.08), ["AWS", "estimated"]),
        ([PRICING, SPOT_HISTORY], (0.096, 0.0384), ["built-in", "estimated"]),
    ],
)
def test_pods_get_nodes_and_status_names_the_prices(world, dunnage, calls, prices, sources):
    refuse(world, *calls)
    world.cluster.apply(m.deployment("web", 1))

    assert runs_all(world)

    status = dunnage("status", "-o", "json").json
    assert [origin["source"] for origin in status["prices"].values()] == sources
    assert (refreshed(world), status["problems"]) == (prices, [])


def test_status_and_catalog_say_how_old_built_in_prices_are(world, dunnage):
    refuse(world, PRICING, SPOT_HISTORY, error=ConnectTimeoutError(endpoint_url="pricing"))
    world.run(5)

    said = " ".join(dunnage("status").out.split())

    assert "on-demand prices from the built-in list for us-east-1, " in said
    assert "; spot prices estimated at 40% of those" in said
    month = Catalogs(world.table).load().priced_at
    later = datetime.fromisoformat(f"{month}-21T00:00:00Z")
    assert "us-east-1, 20d old" in prices_phrase(prices_report(world.table, later))
    assert "AWS refuses its own: ConnectTimeoutError" in dunnage("catalog").out


def test_a_fault_that_passes_brings_in_no_built_in_prices(world):
    world.lambdas.tolerate = lambda _: True
    refuse(world, PRICING, error=refusal("get_products", "ThrottlingException", "slow down"))
    world.run(5)
    assert Catalogs(world.table).load() is None


def test_loaded_prices_outlast_refreshes_until_aws_gives_its_own(world, dunnage, tmp_path):
    allowed = dict(world.account.layer["pricing"])
    refuse(world, PRICING, SPOT_HISTORY)
    file = tmp_path / "catalog.json"
    file.write_text(json.dumps(priced(0.5, 0.1, pricedAt="2026-02-20T09:00:00+00:00")), "utf-8-sig")

    assert "from a loaded catalog, 10d old" in dunnage("catalog", "--load", str(file)).out
    assert refreshed(world) == refreshed(world) == (0.5, 0.1)

    world.account.layer["pricing"] |= allowed
    assert refreshed(world) == (0.2, 0.1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps(priced(1, 1, region="eu-west-1")), "of eu-west-1, not us-east-1"),
        (json.dumps(document_of(["m5.large"])), "built-in prices"),
        (json.dumps(priced(0, 1)), "onDemand must be"),
        ("", "a catalog is JSON"),
    ],
    ids=["another region", "built-in", "free", "empty"],
)
def test_a_file_that_will_not_do_leaves_the_stored_prices(world, dunnage, tmp_path, text, cause):
    world.run(5)
    before = Catalogs(world.table).get()
    (tmp_path / "catalog.json").write_text(text)

    said = dunnage("catalog", "--load", str(tmp_path / "catalog.json"), status=2).err

    assert cause in " ".join(said.split())
    assert Catalogs(world.table).get() == before


def test_prices_that_have_stopped_coming_are_a_problem(world, dunnage):
    world.run(5)
    Catalogs(world.table).put(priced(0.2, 0.03, pricedAt="2026-02-27T09:00:00+00:00"))
    said = dunnage("status").out
    assert ("prices from AWS, 3d old" in said, "not been refreshed" in said) == (True, True)
