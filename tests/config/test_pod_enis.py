"""The estimate of a type's pod ENIs."""

import csv
import gzip
import json

import pytest

from dunnage.config.builtin_catalog import builtin_document
from dunnage.config.instance_types import trimmed
from dunnage.config.pod_enis import pod_enis
from dunnage.model.resources import POD_ENI
from dunnage_sandbox.manifests import pod
from tests.config.documents import TRAIT, requiring


def test_nearly_every_capable_type_has_some_and_none_is_overstated(shared_data):
    with (shared_data / "pod-enis.csv").open() as file:
        real = {row["instance_type"]: int(row["pod_enis"]) for row in csv.DictReader(file)}
    catalog = json.loads(gzip.decompress((shared_data / "catalog-us-east-1.json.gz").read_bytes()))
    for document in (catalog, builtin_document()):
        estimates = {
            item["InstanceType"]: pod_enis(trimmed(item))
            for item in document["instanceTypes"]
            if item["InstanceType"] in real
        }
        assert [name for name, estimate in estimates.items() if estimate > real[name]] == []
        capable = [name for name in estimates if real[name]]
        assert sum(estimates[name] > 0 for name in capable) >= 0.95 * len(capable) > 0


@pytest.mark.parametrize(("family", "nodes"), [("g5", 1), ("i4i", 1), ("t3", 0), ("m4", 0)])
def test_a_pod_that_needs_one_gets_a_node_of_a_family_that_has_them(planned, family, nodes):
    documents = [*requiring(TRAIT + "family", "In", family), pod("a", requests={POD_ENI: "1"})]
    assert len(planned(documents)["launches"]) == nodes
