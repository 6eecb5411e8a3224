"""The built-in catalog, beside AWS's own list."""

import gzip
import json

import pytest

from benchmarks.setting import CATALOG_FILE
from dunnage.config.builtin_catalog import builtin_document
from dunnage.config.catalog import parse_catalog
from dunnage.model.resources import ACCELERATORS
from dunnage_sandbox.manifests import pod
from tests.config.documents import TRAIT, TYPE, node, requiring, with_pool


@pytest.fixture(scope="module")
def full():
    return parse_catalog(builtin_document(full=True))


@pytest.fixture(scope="module")
def real():
    if not CATALOG_FILE.exists():
        pytest.skip("AWS's list is not at hand")
    return parse_catalog(json.loads(gzip.decompress(CATALOG_FILE.read_bytes())))


def prices(catalog):
    return {name: offering.on_demand for (name, _), offering in catalog.offerings.items()}


def test_it_has_nine_in_ten_of_the_types_on_sale_and_invents_none(full, real):
    assert full.types.keys() <= real.types.keys()
    assert len(full.types) >= 0.93 * len(real.types)


def test_its_prices_are_within_a_hundredth_of_the_list_or_a_tenth_for_metal(full, real):
    listed = prices(real)
    for name, price in prices(full).items():
        tolerance = 0.101 if full.types[name].metal else 0.01
        assert price == pytest.approx(listed[name], rel=tolerance), name


def test_no_type_has_more_than_it_really_does(full, real):
    for name, ours in full.types.items():
        theirs = real.types[name]
        assert (ours.vcpus, ours.arch, ours.metal) == (theirs.vcpus, theirs.arch, theirs.metal)
        assert ours.memory_mib <= theirs.memory_mib, name
        assert all(ours.extended[chip] == theirs.extended[chip] for chip in ACCELERATORS), name


def test_the_common_types_are_the_same_in_the_full_catalog(full):
    common = parse_catalog(builtin_document())
    assert len(common.types) < len(full.types) / 3
    assert common.types.items() <= full.types.items()
    assert common.offerings.items() <= full.offerings.items()


def test_a_running_node_of_a_recent_family_has_its_price(planned):
    plan = planned([*with_pool(), node("a", "m8i.xlarge")])
    assert plan["removals"][0]["hourlyCost"] == pytest.approx(4 * 0.05292, abs=0.005)


@pytest.mark.parametrize(
    ("given", "bought"),
    [
        ([*requiring(TRAIT + "family", "In", "r8a"), pod("a")], "r8a.large"),
        ([*requiring(TRAIT + "generation", "Gt", "8"), pod("a")], "c9g.large"),
        ([*with_pool(), pod("a", nodeSelector={TRAIT + "gpu-name": "l40s"})], "g6e.xlarge"),
        ([*with_pool(), pod("a", nodeSelector={TYPE: "c7i-flex.large"})], "c7i-flex.large"),
    ],
)
def test_a_pool_or_a_pod_that_asks_for_an_uncommon_type_gets_it(planned, given, bought):
    assert [launch["instanceType"] for launch in planned(given)["launches"]] == [bought]


def test_an_input_that_needs_only_common_types_is_planned_among_those(planned):
    [launch] = planned([*with_pool(), pod("tiny", cpu="50m", memory="1Mi")])["launches"]
    assert launch["instanceType"] not in ("t4g.nano", "t4g.micro", "t4g.small")
