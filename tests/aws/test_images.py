from datetime import timedelta

import pytest

from dunnage.aws.errors import AwsError
from dunnage.config.catalog import parse_catalog
from dunnage.model.node_classes import SelectorTerm
from dunnage_sandbox.timeline import START
from tests.aws.builders import supply, tagged

DAY = timedelta(days=1)


def image_for(account, instance_type, *terms):
    labels = parse_catalog(account.document).types[instance_type].labels
    return supply(account, image_terms=terms).image_for(labels)


@pytest.mark.parametrize(
    ("alias", "expected"),
    [
        (
            "al2023@latest",
            {
                "m5.large": "amazon-linux-2023-x86_64-standard-recommended",
                "m6g.large": "amazon-linux-2023-arm64-standard-recommended",
                "g5.xlarge": "amazon-linux-2023-x86_64-nvidia-recommended",
                "inf2.xlarge": "amazon-linux-2023-x86_64-neuron-recommended",
            },
        ),
        ("al2023@v20250915", {"m5.large": "amazon-eks-node-al2023-x86_64-standard-1.34-v20250915"}),
        (
            "al2@latest",
            {
                "m5.large": "amazon-linux-2-recommended",
                "m6g.large": "amazon-linux-2-arm64-recommended",
                "g5.xlarge": "amazon-linux-2-gpu-recommended",
                "inf2.xlarge": "amazon-linux-2-gpu-recommended",
            },
        ),
        (
            "bottlerocket@v1.55.0",
            {
                "m6g.large": "aws-k8s-1.34-arm64-1.55.0",
                "g5.xlarge": "aws-k8s-1.34-nvidia-x86_64-1.55.0",
                "inf2.xlarge": "aws-k8s-1.34-x86_64-1.55.0",
            },
        ),
    ],
)
def test_an_alias_gives_each_type_the_image_with_its_drivers(account, alias, expected):
    for instance_type, name in expected.items():
        assert name in image_for(account, instance_type, SelectorTerm(alias=alias)).name


def test_latest_moves_with_a_release_and_a_pinned_version_does_not(account):
    def ids():
        terms = (SelectorTerm(alias=f"al2023@{version}") for version in ("latest", "v20250915"))
        return [image_for(account, "m5.large", term).id for term in terms]

    latest, pinned = ids()
    account.images.release()

    assert [image_id in (latest, pinned) for image_id in ids()] == [False, True]


def test_a_release_that_does_not_exist_is_named_with_the_kubernetes_version(account):
    with pytest.raises(AwsError, match=r"Kubernetes 1\.34.*alias al2023@v1"):
        supply(account, image_terms=(SelectorTerm(alias="al2023@v1"),))


def test_the_newest_image_of_each_architecture_wins(account):
    add = account.images.add
    add("ours-1", tags={"use": "eks"}, created=START - 3 * DAY)
    newest = add("ours-2", tags={"use": "eks"}, created=START - DAY)
    arm = add("ours-arm", "arm64", tags={"use": "eks"}, created=START - 9 * DAY)

    for term in (tagged(use="eks"), SelectorTerm(name="ours-*")):
        assert image_for(account, "m5.large", term).id == newest
        assert image_for(account, "m6g.large", term).id == arm


def test_a_name_alone_never_finds_a_strangers_image(account):
    ours = account.images.add("node-1", created=START - DAY)
    theirs = account.images.add("node-2", owner="210987654321")

    assert image_for(account, "m5.large", SelectorTerm(name="node-*")).id == ours
    named = SelectorTerm(name="node-*", owner="210987654321")
    assert image_for(account, "m5.large", named).id == theirs


def test_a_deprecated_image_is_used_only_when_there_is_no_other(account):
    deprecated = account.images.add("node-2", created=START - DAY, deprecated=START)
    assert image_for(account, "m5.large", SelectorTerm(name="node-*")).id == deprecated

    older = account.images.add("node-1", created=START - 9 * DAY)
    assert image_for(account, "m5.large", SelectorTerm(name="node-*")).id == older


def test_an_id_or_a_parameter_names_one_image_for_one_architecture(account):
    image = account.images.add("golden")
    account.client("ssm").put_parameter(Name="/images/node", Value=image, Type="String")

    for term in (SelectorTerm(id=image), SelectorTerm(ssm_parameter="/images/node")):
        assert image_for(account, "m5.large", term).id == image
        assert image_for(account, "m6g.large", term) is None
