import gzip
import io
import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from dunnage_cli.inputs import files
from dunnage_cli.inputs.yaml_text import read_yaml
from dunnage_sandbox.manifests import node_class, node_pool, pod
from tests.config.documents import with_pool

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**18), 10**18) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@given(VALUES)
def test_what_pyyaml_writes_is_read_back(value):
    assert read_yaml(yaml.safe_dump([value, value])).values == [[value, value]]


def test_a_bare_number_keeps_its_spelling():
    [read] = read_yaml("[1.10, 012345678901, 1e3, 22:00, 2026-01-31, no, 7, !!str 7]").values
    assert read == ["1.10", "012345678901", "1e3", "22:00", "2026-01-31", "no", 7, "7"]


def test_own_keys_and_earlier_merges_win():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b], '<<': 4}"
    assert read_yaml(text).values[0]["c"] == yaml.safe_load(text)["c"]


def laughs(levels):
    lines = [
        f"l{level + 1}: &l{level + 1} [{', '.join([f'*l{level}'] * 9)}]" for level in range(levels)
    ]
    return "\n".join(["l0: &l0 lol", *lines])


UNREADABLE = [
    ("kind: Pod\nspec:\n\tx: 1", "in.yaml:3: is not valid YAML", "not tabs"),
    ("kind: Pod\nspec: {}\nkind: Node", "in.yaml:3: kind is given twice", "--- missing"),
    ("kind: Pod\nspec:\n  a: 1\n  a: 2", "in.yaml:4: a is given twice", "different values"),
    ("kind: Pod\n---\n\ufeffkind: Node\nspec: {}", "in.yaml:4", "byte-order mark"),
    ("Pulled: example.com/web:1\nDigest: sha256:0\n---\n", "in.yaml:1", "message of Helm's"),
    ("kind: Pod\nspec: {{ .Values.x }}", "in.yaml:2", "render it first"),
    ("kind: Pod\nspec: !!python/name:os.getcwd", "in.yaml:2", "is not supported"),
    ("kind: Pod\nspec: &a [*a]", "in.yaml:2", "names no anchor"),
    ("kind: Job\nspec:\n\xa0\xa0parallelism: 3", "in.yaml:3", "non-breaking spaces"),
    ("kind:\xa0Pod\nspec: {}", "in.yaml:2", "non-breaking spaces"),
    ("```yaml\nkind: Pod\n```", "in.yaml:1", "Markdown"),
    ('// pods\n{\n"kind": "Pod"}', "in.yaml:3", "JSON has none"),
    ("kind: Pod\n\0", "in.yaml:2", "control characters"),
    ('{"kind": "List",\n"items": [{"kind', "in.yaml:2", "is not valid JSON"),
    ('{"kind": "Pod", "kind": "Node"}', "in.yaml", "kind is given twice"),
    ("NAME READY STATUS", "in.yaml:1", "is not a Kubernetes object"),
    ("metadata: {name: a}", "in.yaml:1", "kind: is required"),
    ("kind: List\nitems: 3", "in.yaml:1", "items: must be a list"),
    ("# nothing\n", "error", "holds no objects"),
    (b"kind: Pod\n# caf\xe9", "in.yaml:2", "is not UTF-8"),
    ("a: " + "[" * 100_000, "in.yaml:1", "more than 100 levels"),
    ("[" * 100_000, "in.yaml", "more than 100 levels"),
    ("[" * 101 + "]" * 101, "in.yaml", "more than 100 levels"),
    (f"a: &a {'[' * 60}{']' * 60}\nb: {'[' * 60}*a{']' * 60}", "in.yaml:2", "more than 100 levels"),
    (laughs(30), "in.yaml", "aliases stand for more than 64 MiB"),
    ([node_class(userData="#" * 300_000)], "EC2NodeClass/default", "larger than 256 KiB"),
]


@pytest.mark.parametrize(
    ("text", "place", "cause"), UNREADABLE, ids=[case[2] for case in UNREADABLE]
)
def test_an_unreadable_file_is_refused_with_the_place_and_cause(refused, text, place, cause):
    [error] = refused(text).splitlines()
    assert place in error
    assert cause in error


def test_a_file_past_the_size_limit_is_refused_unread(refused, tmp_path):
    with (tmp_path / "huge.json").open("wb") as sparse:
        sparse.truncate(2**30 + 1)
    assert "larger than 1024 MiB" in refused(None, "-f", "huge.json")


def test_the_size_limit_holds_for_what_a_file_unpacks_to(refused, monkeypatch):
    monkeypatch.setattr(files, "_MAX_BYTES", 1000)
    Path("a.yaml.gz").write_bytes(gzip.compress(b" " * 1001))
    assert "is larger than" in refused(None, "-f", "a.yaml.gz")


def test_a_fault_in_json_has_its_line(refused):
    listing = {"kind": "List", "items": [pod("a"), pod("b", cpu="many")]}
    text = json.dumps(pod("c"), indent=1) + json.dumps(listing, indent=1)
    line = text[: text.index("many")].count("\n") + 1
    assert refused(text).startswith(f"error: in.yaml:{line}: Pod/b: ")


def test_files_folders_and_standard_input_mix(dunnage, monkeypatch):
    Path("conf/deeper").mkdir(parents=True)
    Path("conf/.git").mkdir()
    Path("conf/deeper/class.JSON.gz").write_bytes(gzip.compress(json.dumps(node_class()).encode()))
    Path("conf/.git/junk.yaml").write_text("[")
    Path("conf/README.md").write_text("[")
    Path("conf/values.yaml").write_text("replicas: 3")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(json.dumps(pod("a")).encode())))
    result = dunnage("validate", [node_pool()], "-f", "conf", "-f", "-")
    assert "1 pool, 1 class, 1 pod, 1 warning" in result.out
    assert "values.yaml:1" in result.err


def test_a_file_that_cannot_be_read_hides_no_other_fault_and_invents_none(refused):
    Path("bare").mkdir()
    errors = refused([node_pool(weight=-1)], "-f", "class.yaml", "-f", "bare").splitlines()
    assert [error.split(": ")[-1] for error in errors] == [
        "this folder holds no .yaml, .yml or .json file",
        "No such file or directory",
        "must be at least 0, not -1",
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"region: x", "a catalog is JSON"),
        (b"[]", "a catalog is an object"),
        (b'{"region": "x", "zones": [{"name": "a"}]}', "zones[0]: id is missing"),
    ],
)
def test_a_bad_catalog_is_refused(refused, content, cause):
    Path("c.json").write_bytes(content)
    assert cause in refused(with_pool(), "--catalog", "c.json")


def test_a_cut_off_archive_is_refused(refused):
    Path("c.json.gz").write_bytes(gzip.compress(b"{}" * 99)[:-9])
    assert "c.json.gz: cannot be read" in refused(with_pool(), "--catalog", "c.json.gz")


def test_a_label_that_a_chart_repeats_and_binary_data_are_read(dunnage):
    text = """
        kind: Secret
        metadata: {name: a, labels: {app: web, app: web}}
        data: {key: !!binary aGk=}
    """
    assert "Valid" in dunnage("validate", text).out
