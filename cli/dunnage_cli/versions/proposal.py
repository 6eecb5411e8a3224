"""Checks a configuration against the account, shows what it changes, and stores it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypedDict

from dunnage.aws.calls import call
from dunnage.aws.discovery import Discovery
from dunnage.aws.errors import AwsError
from dunnage.config.faults import Fault
from dunnage.ledger.control import Applied, Control
from dunnage.ledger.table import ConflictError
from dunnage.model.node_classes import NodeClass
from dunnage.model.supply import ClassSupply
from dunnage_cli.deployment import Deployment
from dunnage_cli.drift_forecast import ForecastReport
from dunnage_cli.failures import Failure
from dunnage_cli.inputs.files import Found
from dunnage_cli.inputs.validation import Inputs, validated
from dunnage_cli.options import Format
from dunnage_cli.terminal import Cell, complain, show_report, working
from dunnage_cli.versions.documents import Change, ChangeReport, change_lines, changes
from dunnage_cli.versions.effects import effects, forecast_under
from dunnage_cli.versions.omissions import confirm, omissions
from dunnage_cli.versions.roles import passable_profile
from dunnage_cli.versions.source import Roles, passable_roles, refuse_cluster_objects, role_changes
from dunnage_cli.wrapping import wrapped


class ApplyReport(TypedDict):
    """The outcome of `apply` or `rollback`."""

    version: int  # the one in force afterwards
    stored: bool
    changes: list[ChangeReport]
    effects: list[str]  # on the mode, the caps and the nodes that are running
    forecast: ForecastReport | None  # of a dry run, if nodes are running


def stored_objects(applied: Applied | None) -> list[Found]:
    """Returns a stored version's documents, each with the version as its source."""
    if applied is None:
        return []
    return [Found(document, f"version {applied.version}") for document in applied.documents]


@dataclass
class _Findings:
    """What the account holds for each class, and the faults met in looking it up."""

    supply: dict[str, ClassSupply] = field(default_factory=dict)
    profiles: dict[str, str] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)


class Proposal:
    """A candidate for the next version of the configuration.

    It is stored only if nothing has been applied or paused since it was constructed.
    """

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._control = Control(deployment.table)
        self._switches = self._control.switches()
        self.current = self._control.applied(self._switches.config_version)

    def submit(
        self,
        objects: Sequence[Found],
        values: Sequence[str] | None,
        *,
        dry_run: bool,
        output: Format,
        faults: Iterable[Fault] = (),
        is_sure: bool = False,
    ) -> None:
        """Checks the objects as a whole configuration, stores them, and prints the report."""
        with working("Checking against the account"):
            inputs, findings = self._checked(objects, values, list(faults))
            config, profiles = inputs.config, findings.profiles
            refuse_cluster_objects(self.current, inputs.documents, config.settings)
            roles = passable_roles(self._deployment, config.settings)
            changed = [*self._changes(inputs, profiles), *role_changes(self.current, roles)]
            proposed = (self._deployment, config, findings.supply)
            consequences = list(effects(*proposed)) if changed else []
            ending, in_words = forecast_under(*proposed) if changed and dry_run else (None, [])
        for warning in inputs.warnings:
            complain(warning, warning=True)
        before = self.current.config.settings if self.current else config.settings
        omitted = list(omissions(before, config.settings, inputs.documents))
        if not dry_run:
            confirm(omitted, is_sure=is_sure)
        version = self._switches.config_version
        # Storing a version is also what mends a damaged row of switches.
        is_stored = bool(changed or self._switches.unreadable) and not dry_run
        if is_stored:
            version = self._store(inputs, profiles, roles)
        report = ApplyReport(
            version=version,
            stored=is_stored,
            changes=[change.json() for change in changed],
            effects=[*omitted, *consequences, *in_words],
            forecast=ending,
        )
        show_report(report, output, _lines)

    def _checked(
        self, objects: Sequence[Found], values: Sequence[str] | None, faults: list[Fault]
    ) -> tuple[Inputs, _Findings]:
        catalog = self._deployment.runtime.catalog
        unresolved = validated(objects, values, catalog, strict=True, faults=faults)
        before = self.current.documents if self.current else []
        edited = {change.subject for change in changes(before, unresolved.documents)}
        findings = self._look_up(unresolved.config.classes.values(), edited, objects)
        faults += findings.faults
        inputs = validated(
            objects, values, catalog, strict=True, faults=faults, supply=findings.supply
        )
        return inputs, findings

    def _look_up(
        self, classes: Iterable[NodeClass], edited: set[str], objects: Sequence[Found]
    ) -> _Findings:
        """Resolves each class's role and selectors.

        A fault in a class that is not `edited` is only a warning, so that a class that has broken
        since it was applied does not hold up a change to a cap.
        """
        runtime, findings = self._deployment.runtime, _Findings()
        ec2, ssm = runtime.client("ec2"), runtime.client("ssm")
        discovery = Discovery(ec2, ssm, runtime.cluster, runtime.clock.now())
        for node_class in classes:
            subject, faults = f"EC2NodeClass/{node_class.name}", []
            try:
                findings.profiles[node_class.name], _ = passable_profile(
                    self._deployment, node_class
                )
            except AwsError as error:
                faults.append(
                    Fault(error.message, ("spec", "role" if node_class.role else "instanceProfile"))
                )
                if self.current and node_class.name in self.current.profiles:
                    findings.profiles[node_class.name] = self.current.profiles[node_class.name]
            try:
                findings.supply[node_class.name] = discovery.supply(node_class)
            except AwsError as error:
                faults.append(Fault(error.message, ("spec",)))
            for fault in faults:
                fault = replace(fault, subject=subject, warning=subject not in edited)
                findings.faults.append(_located(fault, objects))
        return findings

    def _changes(self, inputs: Inputs, profiles: dict[str, str]) -> list[Change]:
        current = self.current
        changed = changes(current.documents if current else [], inputs.documents)
        edited = {change.subject for change in changed}
        for name, old_profile in current.profiles.items() if current else ():
            subject = f"EC2NodeClass/{name}"
            if subject not in edited and profiles[name] != old_profile:
                diff = (f"-instance profile {old_profile}", f"+instance profile {profiles[name]}")
                changed.append(Change(subject, "changed", diff))
        return changed

    def _store(self, inputs: Inputs, profiles: dict[str, str], roles: Roles) -> int:
        deployment = self._deployment
        by = call(deployment.outside.client("sts").get_caller_identity)["Arn"]
        try:
            version = self._control.apply(
                inputs.documents,
                now=deployment.clock.now(),
                by=by,
                profiles=profiles,
                over=self._switches,
                roles=roles,
            )
        except ConflictError as error:
            cause = "someone else has just applied or paused; nothing was stored, so run it again"
            raise Failure(cause) from error
        deployment.wake("a configuration was applied")
        return version


def _lines(report: ApplyReport) -> Iterator[Cell]:
    for change in report["changes"]:
        yield from change_lines(change)
    for effect in report["effects"]:
        yield from wrapped(effect, "yellow", rest="  ")
    if report["stored"]:
        yield f"Applied version {report['version']}."
    elif report["changes"]:
        yield "A dry run: nothing was stored."
    else:
        yield f"Nothing changes; version {report['version']} stays in force."


def _located(fault: Fault, objects: Sequence[Found]) -> Fault:
    """Returns the fault with its file and line, unless its object's name is a placeholder."""
    classes = (source for source in objects if source.document["kind"] == "EC2NodeClass")
    places = (source.locate(fault) for source in classes)
    return next((place for place in places if place.subject == fault.subject), fault)
