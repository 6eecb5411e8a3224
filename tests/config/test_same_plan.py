"""However an input is saved or typed, it gives the same plan."""

import json
import re

import pytest
import yaml

from dunnage_sandbox.manifests import daemon_set, deployment, node_class, node_pool, settings
from tests.config.documents import TRAIT, node, running, volume

SCRIPT = "#!/bin/bash\necho ready\n"
DOCUMENTS = [
    settings(limits={"nodes": 3, "hourlyCost": 12.5}, nodeCost=0.02),
    node_pool(allowed={TRAIT + "family": ["m5", "c5"], TRAIT + "cpu": [4, 8]}, weight=10),
    node_class(
        blockDeviceMappings=[volume(volumeSize="40Gi", iops=4000, encrypted=True)],
        kubelet={"maxPods": 20},
        userData=SCRIPT,
    ),
    deployment("web", 12, cpu=1.5, memory=2147483648),
    daemon_set("logs"),
    node("old"),
    running("db", "old", cpu=2),
]
CLEAN = yaml.safe_dump_all(DOCUMENTS, sort_keys=False)
NUMBER = r"(?m)(?<=[:-] )(\d+(\.\d+)?)$"
SERVED = {
    "metadata": {
        "resourceVersion": "12",
        "generation": 3,
        "finalizers": ["karpenter.k8s.aws/termination"],
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": '{"a": "${B}"}'},
        "managedFields": [{"manager": "kubectl", "fieldsV1": {"f:spec": {".": {}}}}],
    },
    "status": {"conditions": [{"type": "Ready", "status": "True"}], "observedGeneration": 3},
}
UNRELATED = """\
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {a: "${B}"}}
---
{apiVersion: batch.volcano.sh/v1alpha1, kind: Job, metadata: {name: web}, spec: {tasks: []}}
---
{apiVersion: example.com/v1, kind: Settings, metadata: {name: default}, spec: {colour: red}}
"""


def as_served(document):
    return document | {part: more | document.get(part, {}) for part, more in SERVED.items()}


def with_anchors():
    merged, count = re.subn(r"(?m)^( +)(cpu: 1.5)$", r"\1<<: &size {\2}", CLEAN)
    assert count == 1
    assert "*id001" in merged  # the class's subnets and security groups share their terms
    return merged


def with_quoted_numbers():
    quoted, count = re.subn(NUMBER, r'"\1"', CLEAN)
    assert count > 10
    return quoted


FORMS = {
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "PowerShell's UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "comments": "# été\n" + re.sub(r"(?m)^(kind: .*)$", r"\1  # a: b\n\n# c", CLEAN),
    "anchors": with_anchors(),
    "empty documents": "---\n---\n" + CLEAN.replace("---\n", "---\n# none\n---\n") + "---\n...\n",
    "List": yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": DOCUMENTS}),
    "flow style": yaml.safe_dump(DOCUMENTS, default_flow_style=True),
    "JSON List": json.dumps({"kind": "List", "items": DOCUMENTS}, indent="\t"),
    "JSON with a mark": json.dumps(DOCUMENTS).encode("utf-8-sig"),
    "JSON in a row": "\n".join(map(json.dumps, DOCUMENTS)),
    "JSON between dashes": "\n---\n".join(map(json.dumps, DOCUMENTS)),
    "typed lists": [
        {
            "apiVersion": document["apiVersion"],
            "kind": document["kind"] + "List",
            "items": [
                {key: value for key, value in document.items() if key not in ("apiVersion", "kind")}
            ],
        }
        for document in DOCUMENTS
    ],
    "quoted numbers": with_quoted_numbers(),
    "status and managedFields": [as_served(document) for document in DOCUMENTS],
    "unrelated kinds": CLEAN + UNRELATED,
    "another order": DOCUMENTS[::-1],
}


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_the_input_changes_nothing(planned, warned, exact, form):
    clean = planned(CLEAN, *exact)
    assert all(clean[part] for part in ("launches", "placed", "unplaced"))
    assert planned(FORMS[form], *exact) == clean
    assert warned(FORMS[form], *exact) == ""
