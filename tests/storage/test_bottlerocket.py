"""The parts of Bottlerocket's user data that follow from the cluster and the image."""

from dataclasses import replace

import pytest

from dunnage.bootstrap.boot import Boot
from dunnage.bootstrap.user_data import user_data
from tests.storage.builders import CLUSTER, a_class, a_type, an_option, toml_settings


def settings(cluster=CLUSTER, image_name="", **spec):
    node_class = a_class("Bottlerocket", **spec)
    option = an_option(node_class, a_type("m5d.large", local_disks=1, local_gb=75))
    boot = Boot(cluster, node_class, {}, (), option.kubelet, option.disk, image_name)
    return toml_settings(user_data(boot))


@pytest.mark.parametrize(
    ("given", "address"),
    [
        ({}, "10.100.0.10"),
        ({"cluster": replace(CLUSTER, service_cidr="fd00:1:2::/108")}, "fd00:1:2::a"),
        ({"kubelet": {"clusterDNS": ["169.254.20.10"]}}, ["169.254.20.10"]),
        ({"userData": '[settings.kubernetes]\ncluster-dns-ip = "10.0.0.2"'}, "10.0.0.2"),
    ],
)
def test_the_node_is_told_the_address_of_the_clusters_dns(given, address):
    assert settings(**given)["kubernetes"]["cluster-dns-ip"] == address


@pytest.mark.parametrize(
    ("term", "image_name", "is_bare"),
    [
        ({"alias": "bottlerocket@latest"}, "", True),
        ({"alias": "bottlerocket@v1.46.0"}, "", True),
        ({"alias": "bottlerocket@v1.45.2"}, "", False),
        ({"id": "ami-0abc"}, "bottlerocket-aws-k8s-1.34-x86_64-v1.50.0-0a1b2c3d", True),
        ({"id": "ami-0abc"}, "our-image", False),
    ],
)
def test_a_release_that_can_binds_all_its_directories_to_the_array(term, image_name, is_bare):
    given = settings(image_name=image_name, amiSelectorTerms=[term], instanceStorePolicy="RAID0")
    ((_, bind),) = (command["commands"] for command in given["bootstrap-commands"].values())
    assert (bind == ["apiclient", "ephemeral-storage", "bind"]) is is_bare
    assert is_bare or "/var/lib/kubelet" in bind
