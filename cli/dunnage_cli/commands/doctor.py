"""Runs `dunnage doctor`, which checks everything that a stack needs in order to work."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TypeVar

from dunnage.aws.errors import AwsError
from dunnage.config.faults import suggestion
from dunnage.kube.transport import KubeError
from dunnage_cli.deployment import Deployment, connect
from dunnage_cli.doctor import access, grants, placement, running, supply
from dunnage_cli.doctor.dry_runs import DryRuns
from dunnage_cli.doctor.probe import probe
from dunnage_cli.doctor.quotas import Quotas
from dunnage_cli.doctor.results import CheckReport as CheckReport
from dunnage_cli.doctor.results import Result, Verdict, failed
from dunnage_cli.failures import BAD_INPUT, Failure
from dunnage_cli.options import Format
from dunnage_cli.target import Target
from dunnage_cli.terminal import Cell, counted, show, show_json, working
from dunnage_cli.wrapping import labelled, wrapped

Check = Callable[[Deployment], Result]
_Subject = TypeVar("_Subject")

_STYLES = {Verdict.OK: "green", Verdict.FAILED: "bold red"}
_ABOUT_THE_OPERATOR = ("AccessDenied", "UnauthorizedOperation")
_INDENT = " " * len("warning  ")


def run(
    target: Target,
    output: Format,
    *,
    launch: bool = False,
    pool: str | None = None,
    is_sure: bool = False,
) -> None:
    """Makes every check, and then a probe if asked. Fails if any failed or could not be made."""
    if (pool or is_sure) and not launch:
        raise Failure("--pool and --yes go only with --launch", BAD_INPUT)
    deployment = connect(target, to_write=launch)
    if pool and pool not in (pools := deployment.config().pools):
        raise Failure(f"there is no pool {pool}{suggestion(pool, pools)}", BAD_INPUT)
    report: list[CheckReport] = []

    def tell(check: CheckReport) -> None:
        report.append(check)
        if output is not Format.JSON:
            show(_lines(check))

    results: dict[str, Result] = {}
    with working("Checking"):
        for name, check in _checks(deployment, results):
            results[name] = _tried(check, deployment)
    for name, (verdict, detail) in results.items():
        tell(CheckReport(check=name, verdict=verdict, detail=detail))
    try:
        if launch:
            probe(deployment, pool, tell, is_sure=is_sure)
    finally:
        if output is Format.JSON:
            show_json(report)
    if unmet := sum(check["verdict"] in (Verdict.FAILED, Verdict.UNKNOWN) for check in report):
        raise Failure(f"{counted(unmet, 'check')} did not pass")


def _lines(check: CheckReport) -> Iterator[Cell]:
    verdict, text = check["verdict"], f"{check['check']}: {check['detail']}"
    yield from labelled(verdict, text, len(_INDENT), _STYLES.get(verdict, "yellow"))
    if console := check.get("console"):
        yield f"{_INDENT}The last lines of its console:"
        for text in console:
            yield from wrapped(text, "dim", first=f"{_INDENT}| ", rest=f"{_INDENT}|   ")


def _checks(deployment: Deployment, results: Mapping[str, Result]) -> Iterator[tuple[str, Check]]:
    """Yields the checks in order. `results` has those of the checks that have been yielded."""
    config, dry_runs, quotas = deployment.config(), DryRuns(deployment), Quotas(deployment)
    yield "endpoint", access.endpoint
    for function in access.NEEDS:
        if f"{function.title()}RoleArn" in deployment.outputs:
            yield f"{function} access entry", partial(access.function_entry, function=function)
            yield f"{function} RBAC", partial(access.rbac, function=function)
    yield "configuration", running.configuration
    if config.settings.reads_cluster:
        yield "Karpenter", running.karpenter
    if config.settings.is_guided:
        yield "guided placement", placement.guidance
    in_use = {pool.node_class for pool in config.pools.values()}
    for name, node_class in config.classes.items():
        yield f"class {name} role", partial(supply.role, node_class=node_class)
        yield f"class {name} selectors", partial(supply.selectors, node_class=node_class)
        yield f"class {name} keys", partial(grants.keys, node_class=node_class)
        if any(term.ssm_parameter for term in node_class.image_terms):
            yield f"class {name} parameters", partial(grants.parameters, node_class=node_class)
        if name in in_use and results[f"class {name} selectors"].verdict is not Verdict.FAILED:
            yield f"class {name} dry run", partial(_of, dry_runs.result, name)
    for name, pool in config.pools.items():
        yield f"pool {name} quota", partial(_of, quotas.result, pool)
    yield "spot role", supply.spot_role
    yield "catalog", running.catalog
    yield "last pass", running.last_pass


def _of(result_for: Callable[[_Subject], Result], subject: _Subject, _: Deployment) -> Result:
    return result_for(subject)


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
