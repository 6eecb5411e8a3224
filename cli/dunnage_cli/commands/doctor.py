"""`dunnage doctor`: everything that a stack needs in order to work, checked in turn."""

from collections.abc import Callable, Iterator
from functools import partial

from dunnage.aws.errors import AwsError
from dunnage.kube.transport import KubeError
from dunnage_cli.deployment import Deployment, connect
from dunnage_cli.doctor import access, running, supply
from dunnage_cli.doctor.results import Result, Verdict, failed
from dunnage_cli.failures import Failure
from dunnage_cli.options import Format
from dunnage_cli.target import Target
from dunnage_cli.terminal import counted, plain, show, show_json, table, working

Check = Callable[[Deployment], Result]

_STYLES = {Verdict.OK: "green", Verdict.FAILED: "bold red"}
_ABOUT_THE_OPERATOR = ("AccessDenied", "UnauthorizedOperation")


def run(target: Target, output: Format) -> None:
    deployment = connect(target)
    with working("Checking"):
        results = {name: _tried(check, deployment) for name, check in _checks(deployment)}
    if output is Format.JSON:
        show_json([{"check": name, **result._asdict()} for name, result in results.items()])
    else:
        rows = (
            (name, plain(verdict, _STYLES.get(verdict, "yellow")), detail)
            for name, (verdict, detail) in results.items()
        )
        show(table(("CHECK", "RESULT", "DETAIL"), rows))
    if unmet := [r for r in results.values() if r.verdict in (Verdict.FAILED, Verdict.UNKNOWN)]:
        raise Failure(f"{counted(len(unmet), 'check')} did not pass")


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
    """What the operator may not look at says nothing of what the functions may do."""
    try:
        return check(deployment)
    except AwsError as error:
        if not error.code.startswith(_ABOUT_THE_OPERATOR):
            return failed(error.message)
        return Result(Verdict.UNKNOWN, f"your credentials cannot check this: {error.message}")
    except KubeError as error:
        return Result(Verdict.UNKNOWN, f"you cannot ask the cluster from here: {error}")
