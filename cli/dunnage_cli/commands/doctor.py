"""Runs `dunnage doctor`, which checks everything that a stack needs in order to work."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypedDict

from dunnage.aws.errors import AwsError
from dunnage.kube.transport import KubeError
from dunnage_cli.deployment import Deployment, connect
from dunnage_cli.doctor import access, running, supply
from dunnage_cli.doctor.results import Result, Verdict, failed
from dunnage_cli.failures import Failure
from dunnage_cli.options import Format
from dunnage_cli.target import Target
from dunnage_cli.terminal import Cell, counted, plain, show_report, table, working

Check = Callable[[Deployment], Result]

_STYLES = {Verdict.OK: "green", Verdict.FAILED: "bold red"}
_ABOUT_THE_OPERATOR = ("AccessDenied", "UnauthorizedOperation")


class CheckReport(TypedDict):
    """A check's name and result."""

    check: str
    verdict: Verdict
    detail: str


def run(target: Target, output: Format) -> None:
    """Makes every check, and fails if any has failed or could not be made."""
    deployment = connect(target)
    with working("Checking"):
        results = {name: _tried(check, deployment) for name, check in _checks(deployment)}
    report = [
        CheckReport(check=name, verdict=verdict, detail=detail)
        for name, (verdict, detail) in results.items()
    ]
    show_report(report, output, _lines)
    if unmet := sum(check["verdict"] in (Verdict.FAILED, Verdict.UNKNOWN) for check in report):
        raise Failure(f"{counted(unmet, 'check')} did not pass")


def _lines(report: Sequence[CheckReport]) -> Sequence[Cell]:
    rows = []
    for check in report:
        verdict = plain(check["verdict"], _STYLES.get(check["verdict"], "yellow"))
        rows.append((check["check"], verdict, check["detail"]))
    return table(("CHECK", "RESULT", "DETAIL"), rows)


def _checks(deployment: Deployment) -> Iterator[tuple[str, Check]]:
    yield "endpoint", access.endpoint
    for function in access.NEEDS:
        if f"{function.title()}RoleArn" in deployment.outputs:
            yield f"{function} access entry", partial(access.function_entry, function=function)
            yield f"{function} RBAC", partial(access.rbac, function=function)
    yield "configuration", running.configuration
    for name, node_class in deployment.config().classes.items():
        yield f"class {name} role", partial(supply.role, node_class=node_class)
        yield f"class {name} selectors", partial(supply.selectors, node_class=node_class)
    yield "spot role", supply.spot_role
    yield "catalog", running.catalog
    yield "last pass", running.last_pass


def _tried(check: Check, deployment: Deployment) -> Result:
    """Runs a check. If the operator is denied, the functions may not be: that is `unknown`."""
    try:
        return check(deployment)
    except AwsError as error:
        if not error.code.startswith(_ABOUT_THE_OPERATOR):
            return failed(error.message)
        return Result(Verdict.UNKNOWN, f"your credentials cannot check this: {error.message}")
    except KubeError as error:
        return Result(Verdict.UNKNOWN, f"you cannot ask the cluster from here: {error}")
