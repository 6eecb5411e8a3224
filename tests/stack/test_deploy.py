"""What `make deploy` hands to SAM, for a new stack, a live one and a second cluster."""

import io
import shutil
from types import SimpleNamespace

import pytest

from dunnage_sandbox.dynamodb.client import refusal
from scripts import deploy
from tests.stack.stacks import ROOT, template

LIVE = {"ClusterName": "prod", "VpcId": "vpc-1", "NodeRoleName": "nodes"}
OLD_ANSWERS = 'region = "eu-west-1"\nparameter_overrides = "ClusterName=prod VpcId=vpc-1"\n'


@pytest.fixture
def stacks(monkeypatch):
    stacks = {"dunnage": LIVE}

    def describe_stacks(**request):
        if isinstance(found := stacks.get(request["StackName"]), Exception):
            raise found
        if found is None:
            raise refusal("describe_stacks", "ValidationError", "It does not exist")
        listed = [{"ParameterKey": key, "ParameterValue": value} for key, value in found.items()]
        return {"Stacks": [{"StackStatus": "CREATE_COMPLETE", "Parameters": listed}]}

    client = SimpleNamespace(describe_stacks=describe_stacks)
    session = SimpleNamespace(region_name="us-east-1", client=lambda *_, **__: client)
    monkeypatch.setattr("boto3.Session", lambda **_: session)
    return stacks


@pytest.fixture
def make_deploy(stacks, tmp_path, monkeypatch, capsys):
    """Runs the script in a clone, and gives what it printed and the arguments of each SAM run."""
    for name in ("samconfig.toml", "template.yaml"):
        shutil.copy(ROOT / name, tmp_path)
    monkeypatch.chdir(tmp_path)

    def run(arguments="", typed=""):
        runs, before = [], (tmp_path / "samconfig.toml").read_text()
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        monkeypatch.setattr("subprocess.call", lambda words: runs.append(" ".join(words[2:])) or 0)
        status = deploy.main("sam", arguments.split())
        assert (tmp_path / "samconfig.toml").read_text() == before
        assert status == (0 if runs else 1)
        return " ".join(capsys.readouterr().out.split()), runs

    return run


def test_make_deploy_runs_the_script_and_never_sams_guided_mode():
    makefile = (ROOT / "Makefile").read_text()
    recipe = makefile.partition("\ndeploy:")[2].partition("\n\n")[0]
    assert "scripts/deploy.py" in recipe
    assert "--guided" not in recipe


@pytest.mark.parametrize("arguments", ["", "--guided"])
def test_an_upgrade_that_accepts_every_default_overrides_no_live_value(make_deploy, arguments):
    said, runs = make_deploy(arguments, typed="\n" * 50)

    assert runs == [
        "--stack-name dunnage --region us-east-1 --parameter-overrides ClusterName=prod"
    ]
    assert "scales cluster prod" in said


def test_a_second_cluster_inherits_no_answer_of_the_first(make_deploy, tmp_path):
    with (tmp_path / "samconfig.toml").open("a") as file:
        file.write(OLD_ANSWERS)
    answers = {"ClusterName": "staging", "ExtraNodeRoleArns": "arn:a, arn:b"}
    typed = ["second", "", *(answers.get(name, "") for name in template()["Parameters"])]

    said, (run,) = make_deploy(typed="\n".join(typed) + "\n")

    assert run.endswith("--parameter-overrides ClusterName=staging ExtraNodeRoleArns=arn:a,arn:b")
    assert "samconfig.toml are not used" in said


@pytest.mark.parametrize(
    "override", ["ClusterName=staging", "ParameterKey=ClusterName,ParameterValue=staging"]
)
def test_a_second_cluster_cannot_take_over_the_firsts_stack(make_deploy, override):
    said, runs = make_deploy(f"--parameter-overrides {override}")
    assert (runs, "--stack-name dunnage-staging" in said) == ([], True)


def test_a_script_is_asked_nothing_and_its_arguments_reach_sam(make_deploy):
    rest = "--no-confirm-changeset --parameter-overrides ClusterName=prod VpcId=vpc-2"
    _, runs = make_deploy(f"--region eu-west-1 --profile ops {rest}")
    assert runs == [f"--stack-name dunnage --region eu-west-1 --profile ops {rest}"]


def test_a_stack_that_cannot_be_read_is_not_taken_for_a_new_one(make_deploy, stacks):
    stacks["dunnage"] = refusal("describe_stacks", "AccessDenied", "no", status=403)
    said, runs = make_deploy(typed="\n" * 50)
    assert (runs, "AccessDenied" in said) == ([], True)


def test_input_that_ends_early_deploys_nothing(make_deploy):
    assert make_deploy(typed="second\n\n")[1] == []
