"""`dunnage sandbox` reads commands from a pipe or a terminal, and runs them on a user's pools."""

import json
import signal
from pathlib import Path

import pytest

from dunnage_cli.main import main
from dunnage_cli.rehearsal.lines import MOST_CHARACTERS
from dunnage_sandbox import manifests
from dunnage_sandbox.account.account import document_of
from dunnage_sandbox.faults import FAULTS
from tests.cli.running import typing
from tests.sandbox.test_demo import DEPLOYMENT, POOL

ROOT = Path(__file__).parents[2]
SCRIPT = '# it\'s a comment\n\ndunnage pause \\\n  "launches" # and this\nstatus -o json\n'
BAD_LINES = {
    "stauts": "did you mean status?",
    "status --bogus": "--bogus",
    "wait": "Missing argument",
    "wait 5": "like 90s, 5m or 1h30m",
    "wait 8d": "at most 7 days",
    "wait 5m until alarm": "wait 5m for CONDITION",
    "wait 5m for alarm NoPas": "did you mean NoPass?",
    "expect rain": "a condition is",
    "status | less": "has no `|`",
    "explain 'web": "no closing quotation",
    "drain @web": "no pod or workload web",
    "run Web": "small letters",
    "run web 1001": "up to 1,000 pods",
    "run web --cpu lots": "cpu",
    "run web --selector zone": "KEY=VALUE",
    "break dead-zon": "did you mean dead-zone?",
    "break dead-zone": "break dead-zone ZONE",
    "break dead-zone mars": "the zones are us-east-1a",
    "break out-of-stock z9.*": "matches no instance type",
    "break retirement i-1": "no node or instance i-1",
    "kubectl get secrets": "knows the kinds",
    "kubectl delete pods": "name the objects",
    "kubectl scale pod/a --replicas 1": "no pod a",
    "kubectl taint nodes -l a b:Never": "effect is one of",
    "kubectl apply -f missing.yaml": "cannot be read",
    "apply -f -": "holds no NodePool",
    "sandbox": "a sandbox already",
    "! stauts": "no command stauts",
}


@pytest.mark.parametrize(
    "data",
    [
        SCRIPT.encode(),
        SCRIPT.rstrip().replace("\n", "\r\n").encode("utf-8-sig"),
        SCRIPT.replace("\n", "\r\n").encode("utf-16"),
        SCRIPT.replace('"launches"', "\u201claunches\u201d").replace(" -o", "\xa0-o").encode(),
    ],
    ids=["clean", "BOM and CRLF", "UTF-16", "pasted"],
)
def test_a_script_runs_however_it_was_saved_and_only_reports_go_to_standard_output(sandbox, data):
    paused, report = sandbox(data).out.splitlines()
    assert "aunches" in paused
    assert json.loads(report)["paused"]["launches"]


def test_each_bad_line_gets_its_cause_and_the_script_goes_on(sandbox):
    ran = sandbox("\n".join([*BAD_LINES, "history"]), status=2)

    _, *answers, _ = ran.err.split("sandbox 09:00:10> ")
    for cause, answer in zip(BAD_LINES.values(), answers, strict=True):
        assert cause in " ".join(answer.partition("\n")[2].split())
    assert f"{len(BAD_LINES)} commands failed, on lines 1, 2" in ran.err
    assert "VERSION" in ran.out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("expect 1 node", "the cluster has 0 nodes"),
        ("wait 1s for alarm", "the alarms raised are none"),
        ("history\nexpect no output VERSION", "did print it"),
        ("! history", "went well"),
        ("mend no-rbac", "is not broken"),
    ],
)
def test_a_pipe_exits_with_1_if_something_did_not_go_as_written(sandbox, line, cause):
    assert cause in sandbox(f"{line}\nhelp\nexit\nstauts", status=1).err


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"apply -f - <<EOF\nkind: Settings\n", "no line EOF ends"),
        (b"x" * 2 * MOST_CHARACTERS, "at most 1,000,000 characters"),
        (b"\x7fELF\x02\x01\x00\x00", "is not text"),
    ],
    ids=["open here-document", "long line", "binary"],
)
def test_input_that_is_no_script_is_refused(sandbox, data, cause):
    assert cause in sandbox(data, status=2).err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("-f", "-"), "name a file"),
        (("-f", "missing.yaml"), "cannot be read"),
        (("--set", "A=b"), "name them with -f"),
        (("--catalog", ROOT / "rbac.yaml"), "a catalog is JSON"),
    ],
)
def test_options_that_it_cannot_use_are_refused(sandbox, arguments, cause):
    assert cause in sandbox("status", *arguments, status=2).err


def test_pools_of_another_account_run_and_can_be_applied_as_they_are_written(sandbox, tmp_path):
    (tmp_path / "mine.yaml").write_text(POOL.replace("eu-west-1b", "eu-west-1a") + DEPLOYMENT)
    (tmp_path / "new.yaml").write_text(POOL.replace("-0123", "-0456").replace("-1b", "-1a"))
    script = f"""
        wait 3m for 1 pending
        doctor
        apply -f {tmp_path}/mine.yaml --set TEAM=shop
        expect output Nothing changes
        apply -f {tmp_path}/new.yaml --set TEAM=search
        expect output Applied version 2
        status
    """
    ran = sandbox(script, "-f", tmp_path / "mine.yaml", "--set", "TEAM=shop")
    assert ran.out.count("m6i.large") >= 2
    assert "region eu-west-1" in ran.err


def test_classes_find_the_images_keys_groups_and_addresses_that_they_name(sandbox, tmp_path):
    disk = {"volumeSize": "40Gi", "encrypted": True, "kmsKeyID": "alias/disks"}
    specs = {
        "named": {"amiSelectorTerms": [{"name": "ours-*", "owner": "111122223333"}]},
        "stored": {"amiSelectorTerms": [{"ssmParameter": "/ours/ami"}], "role": "ours"},
        "rest": {
            "amiSelectorTerms": [{"tags": {"ours": "*"}}],
            "securityGroupSelectorTerms": [{"id": "sg-0123456789abcdef0"}, {"name": "ours"}],
            "elasticIPSelectorTerms": [{"tags": {"use": "egress"}}],
            "placementGroupSelector": {"name": "ours"},
            "blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": disk}],
        },
    }
    classes = [manifests.node_class(n, amiFamily="AL2023", **spec) for n, spec in specs.items()]
    pools = [manifests.node_pool(name, class_name=name) for name in specs]
    (tmp_path / "mine.json").write_text(json.dumps([*classes, *pools]))
    runs = (f"run {name} --selector karpenter.sh/nodepool={name}" for name in specs)

    sandbox("\n".join([*runs, "wait 3m for 0 pending", "doctor"]), "-f", tmp_path)


def test_the_account_sells_what_the_catalog_lists(sandbox, tmp_path):
    catalog = document_of(["r5.xlarge"]) | {"pricedAt": "2027-01-05T10:00:00Z"}
    (tmp_path / "catalog.json").write_text(json.dumps(catalog))

    ran = sandbox("run web\nwait 1m\nstatus -o json", "--catalog", tmp_path / "catalog.json")

    (node,) = json.loads(ran.out.splitlines()[-1])["nodes"]
    assert (node["instanceType"], node["createdAt"][:10]) == ("r5.xlarge", "2027-01-06")


def test_every_fault_can_be_caused_and_mended_among_the_others(sandbox):
    listed = sandbox("break").out
    arguments = {"NODE": "@web", "ZONE": "@web", "TYPES": "@web", "APP": "web"}
    usages = [line[:31].split() for line in listed.splitlines() if line[:1].islower()]
    lines = [" ".join(["break", name, *map(arguments.get, rest)]) for name, *rest in usages]

    ran = sandbox("\n".join(["run web", "wait 2m", *lines, "wait 1m", "mend", "break"]))

    assert [name for name, *_ in usages] == list(FAULTS)
    assert ran.out.endswith("In force: none.\n")


def test_a_terminal_is_prompted_and_asked_and_ends_well_after_a_bad_line(monkeypatch, capsys):
    typing(monkeypatch, "stauts\ndoctor --launch\nn\nexpect 0 nodes\n")

    assert main(["sandbox"]) == 0

    out, err = capsys.readouterr()
    assert (out.count("sandbox 09:"), "expected" in err, "no command n" in err) == (4, False, False)


def test_ctrl_c_ends_a_wait_and_harms_nothing(monkeypatch, capsys):
    typing(monkeypatch, "run web\nwait 1d\nwait 2m for 0 pending\nlogs\nexpect no output ERROR\n")
    presses = [signal.SIGINT]

    def launching(*_):
        if presses:
            signal.raise_signal(presses.pop())

    monkeypatch.setattr("dunnage_sandbox.account.market.Market.hand_out", launching)

    assert main(["sandbox"]) == 0
    assert (presses, "error" in capsys.readouterr().err) == ([], False)
