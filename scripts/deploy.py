"""Runs `sam deploy` so that the live stack is the only record of its parameters.

SAM's guided mode offers the template's defaults or a file's old answers, and so can blank a live
stack's parameters or give one cluster another's. This asks for parameters only if the stack is new,
and saves nothing. It runs beside SAM, without Dunnage installed.
"""

import argparse
import re
import subprocess
import sys
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import fill
from typing import Any

import boto3
import yaml
from botocore.exceptions import BotoCoreError, ClientError

_CLUSTER = re.compile(r"\bClusterName(?:=|,ParameterValue=)[\"']?([\w-]+)")
_OVERRIDES = "--parameter-overrides"
_WIDTH = 80


class RefusedError(Exception):
    """The deployment was not started, for the reason in the message."""


def main(sam: str, arguments: Sequence[str]) -> int:
    """Runs SAM's command with these arguments and those that are asked for. Returns its status."""
    try:
        return subprocess.call([sam, "deploy", *completed(arguments, Path.cwd())])
    except (RefusedError, BotoCoreError, ClientError) as error:
        _say(f"error: {error}")
    except (EOFError, KeyboardInterrupt):
        _say("error: a question got no answer, so nothing was deployed")
    return 1


def completed(arguments: Sequence[str], project: Path) -> list[str]:
    """Returns the arguments for `sam deploy`. With none, or with `--guided`, it asks questions."""
    if any(word.startswith(("--config-env", "--config-file", "--help")) for word in arguments):
        return list(arguments)  # the operator keeps a configuration for each cluster
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for option in ("--stack-name", "--region", "--profile"):
        parser.add_argument(option)
    parser.add_argument("--guided", "-g", action="store_true")
    given, others = parser.parse_known_args(arguments)
    saved, asks = _saved(project / "samconfig.toml"), given.guided or not arguments

    profile = given.profile or saved.get("profile")
    session = boto3.Session(profile_name=profile)
    stack_name = given.stack_name or saved.get("stack_name", "dunnage")
    region = given.region or saved.get("region") or session.region_name
    if asks:
        stack_name, region = _ask("Stack name", stack_name), _ask("AWS region", region)
    if not region:
        raise RefusedError("no AWS region is set; give --region in ARGS")
    if "parameter_overrides" in saved:
        _say("The parameter_overrides in samconfig.toml are not used. Give changes in ARGS.")

    live = _live_parameters(session.client("cloudformation", region_name=region), stack_name)
    if any(word.startswith(_OVERRIDES) for word in others):
        overrides = []
        _require_same_cluster(" ".join(others), live, stack_name)
    elif live is not None:
        # Any override on the command line displaces all those of samconfig.toml.
        overrides = [_OVERRIDES, f"ClusterName={live['ClusterName']}"]
    elif asks:
        overrides = [_OVERRIDES, *_ask_parameters(project / "template.yaml")]
    else:
        raise RefusedError(
            f"there is no stack {stack_name} in {region}; to make it, add {_OVERRIDES} "
            "ClusterName=NAME to ARGS"
        )
    if live is not None:
        _say(
            f"Updating stack {stack_name} in {region}, which scales cluster {live['ClusterName']}. "
            "It keeps every parameter that is not given. Another cluster needs another stack name."
        )
    where = ["--stack-name", stack_name, "--region", region]
    return [*where, *(["--profile", profile] if profile else []), *others, *overrides]


def _saved(file: Path) -> dict[str, Any]:
    """Returns the settings that SAM would take from its configuration file."""
    try:
        tables = tomllib.loads(file.read_text("utf-8-sig")).get("default", {})
    except (OSError, ValueError) as error:
        raise RefusedError(f"cannot read {file.name}: {error}") from error
    shared, own = (tables.get(name, {}).get("parameters", {}) for name in ("global", "deploy"))
    return {**shared, **own}


def _live_parameters(cloudformation: Any, stack_name: str) -> dict[str, str] | None:
    """Returns a stack's parameters, or None if it has yet to be made. A failed read raises."""
    try:
        (stack,) = cloudformation.describe_stacks(StackName=stack_name)["Stacks"]
    except ClientError as error:
        if error.response["Error"]["Code"] == "ValidationError":
            return None
        raise
    if stack["StackStatus"] == "REVIEW_IN_PROGRESS":  # its first change set was declined
        return None
    live = {item["ParameterKey"]: item["ParameterValue"] for item in stack.get("Parameters", ())}
    if "ClusterName" not in live:
        raise RefusedError(f"stack {stack_name} is not Dunnage's; choose another stack name")
    return live


def _require_same_cluster(text: str, live: Mapping[str, str] | None, stack_name: str) -> None:
    for cluster in _CLUSTER.findall(text):
        if live and cluster != live["ClusterName"]:
            raise RefusedError(
                f"stack {stack_name} scales cluster {live['ClusterName']}, not {cluster}; add "
                f"--stack-name dunnage-{cluster.replace('_', '-')} to ARGS for a stack of its own"
            )


def _ask_parameters(template: Path) -> list[str]:
    """Asks for each parameter, and returns the answers that differ from the defaults."""
    declared = yaml.load(template.read_text(), yaml.BaseLoader)["Parameters"]
    overrides = []
    for name, parameter in declared.items():
        _say(f"\n{parameter['Description']}")
        answer = _ask(name, parameter.get("Default"))
        if answer != parameter.get("Default"):
            overrides.append(f"{name}={''.join(answer.split())}")  # lists are typed with spaces
    return overrides


def _ask(what: str, default: str | None) -> str:
    while True:
        answer = input(f"{what}{'' if default is None else f' [{default}]'}: ").strip()
        if answer or default is not None:
            return answer or default or ""


def _say(text: str) -> None:
    print(
        "\n".join(fill(part, _WIDTH, break_on_hyphens=False) for part in text.split("\n")),
        flush=True,
    )


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
