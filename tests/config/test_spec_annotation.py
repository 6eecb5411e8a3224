"""The `dunnage/spec` annotation gives fields of the spec, and the CRDs describe every field."""

import pytest
import yaml

from dunnage.config.documents import entry_of
from dunnage.config.parsing import MODELS
from dunnage_cli.main import main
from dunnage_sandbox.manifests import node_class, node_pool


def annotated(text, **spec):
    pool = node_pool(**spec)
    pool["metadata"]["annotations"] = {"dunnage/spec": text}
    return pool


def compiled(document):
    entry = entry_of(document, {}, strict=True)
    assert entry.faults == ()
    return entry.sound.compiled(0.0)


@pytest.mark.parametrize(
    "text",
    [
        "limits: {nodes: 3}\ndisruption:\n  budgets: [{nodes: 2}]\nweight: 5\n",
        "limits: {nodes: 3}\r\ndisruption:\r\n  budgets:\r\n  - nodes: '2'\r\nweight: 5 # first",
        '{"limits": {"nodes": 3}, "disruption": {"budgets": [{"nodes": "2"}]}, "weight": 5}',
    ],
)
def test_mappings_are_merged_and_anything_else_is_replaced(text):
    written = annotated(text, limits={"cpu": 8}, disruption={"budgets": [{}, {}]}, weight=1)
    plain = node_pool(
        limits={"cpu": 8, "nodes": 3}, disruption={"budgets": [{"nodes": 2}]}, weight=5
    )
    assert compiled(written) == compiled(plain)


def test_a_field_that_moves_into_the_annotation_drifts_no_node():
    def digest(document):
        return entry_of(document, {}, strict=True).sound.compiled().digest

    moved = node_class()
    text = "detailedMonitoring: true\nephemeralStorage: {max: 1Ti}\nipPrefixCount: 2"
    moved["metadata"]["annotations"] = {"dunnage/spec": text}
    assert digest(moved) == digest(node_class(**yaml.safe_load(text)))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ({"weight": 5}, "must be text"),
        ("- weight: 5", "must hold fields of the spec"),
        ("limits:\n\tcpu: 1", "is not YAML in its line 2"),
        ("a: &a [1]\nb: *a", "may not use YAML aliases"),
        ("[" * 5000, "is nested more than 16 deep"),
        ("#" * 40_000, "is larger than 32 KiB"),
        ("wieght: 5", "did you mean weight?"),
        ("weight: 5\nweight: 6", "has the key weight twice"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_faulty_annotation_is_refused_with_its_cause(refused, text, cause):
    assert cause in refused([annotated(text), node_class()])


def test_the_crds_describe_each_field_of_the_spec(capsys):
    assert main(["schema", "--crds"]) == 0
    definitions = list(yaml.load_all(capsys.readouterr().out, yaml.CSafeLoader))
    assert len(definitions) == 4
    for crd in definitions:
        model = MODELS[crd["spec"]["names"]["kind"]].model_fields["spec"].annotation
        described = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
        assert described["properties"].keys() == {f.alias for f in model.model_fields.values()}
