"""Checks a configuration against the account, shows what it changes, and stores it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from dunnage.aws.calls import call
from dunnage.aws.discovery import Discovery
from dunnage.aws.errors import AwsError
from dunnage.config.faults import Fault
from dunnage.ledger.control import Applied, Control
from dunnage.ledger.counters import name_of
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.table import ConflictError
from dunnage.model.claims import LEAVING, Claim
from dunnage.model.configuration import Config
from dunnage.model.node_classes import NodeClass
from dunnage.model.supply import ClassSupply
from dunnage_cli.deployment import Deployment
from dunnage_cli.failures import Failure
from dunnage_cli.inputs.files import Found
from dunnage_cli.inputs.validation import Inputs, validated
from dunnage_cli.options import Format
from dunnage_cli.terminal import complain, counted, plain, show, show_json, working
from dunnage_cli.versions.documents import Change, changes
from dunnage_cli.versions.roles import passable_profile


def stored_objects(applied: Applied | None) -> list[Found]:
    if applied is None:
        return []
    return [Found(document, f"version {applied.version}") for document in applied.documents]


@dataclass
class _Findings:
    supply: dict[str, ClassSupply] = field(default_factory=dict)
    profiles: dict[str, str] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)


class Proposal:
    """The version after the one that is in force as this is made."""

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
    ) -> None:
        with working("Checking against the account"):
            inputs, profiles = self._checked(objects, values, list(faults))
        for warning in inputs.warnings:
            complain(warning, warning=True)
        changed = self._changes(inputs, profiles)
        effects = list(_effects(Ledger(self._deployment.table), inputs.config)) if changed else []
        version = self._switches.config_version
        if changed and not dry_run:
            version = self._store(inputs, profiles)
        if output is Format.JSON:
            listed = [change.json() for change in changed]
            stored = bool(changed) and not dry_run
            show_json({"version": version, "stored": stored, "changes": listed, "effects": effects})
            return
        show(text for change in changed for text in change.lines())
        show(plain(effect, "yellow") for effect in effects)
        if not changed:
            show([f"Nothing changes; version {version} stays in force."])
        else:
            show(["A dry run: nothing was stored." if dry_run else f"Applied version {version}."])

    def _checked(
        self, objects: Sequence[Found], values: Sequence[str] | None, faults: list[Fault]
    ) -> tuple[Inputs, dict[str, str]]:
        catalog = self._deployment.runtime.catalog
        draft = validated(objects, values, catalog, strict=True, faults=faults)
        before = self.current.documents if self.current else []
        edited = {change.subject for change in changes(before, draft.documents)}
        found = self._look_up(draft.config.classes.values(), edited, objects)
        faults += found.faults
        inputs = validated(
            objects, values, catalog, strict=True, faults=faults, supply=found.supply
        )
        return inputs, found.profiles

    def _look_up(
        self, classes: Iterable[NodeClass], edited: set[str], objects: Sequence[Found]
    ) -> _Findings:
        """A class that has broken since it was applied must not hold up a change to a cap."""
        runtime, found = self._deployment.runtime, _Findings()
        ec2, ssm = runtime.client("ec2"), runtime.client("ssm")
        discovery = Discovery(ec2, ssm, runtime.cluster, runtime.clock.now())
        for each in classes:
            subject, faults = f"EC2NodeClass/{each.name}", []
            try:
                found.profiles[each.name], _ = passable_profile(self._deployment, each)
            except AwsError as error:
                faults.append(
                    Fault(error.message, ("spec", "role" if each.role else "instanceProfile"))
                )
                if self.current and each.name in self.current.profiles:
                    found.profiles[each.name] = self.current.profiles[each.name]
            try:
                found.supply[each.name] = discovery.supply(each)
            except AwsError as error:
                faults.append(Fault(error.message, ("spec",)))
            for fault in faults:
                fault = replace(fault, subject=subject, warning=subject not in edited)
                found.faults.append(_located(fault, objects))
        return found

    def _changes(self, inputs: Inputs, profiles: dict[str, str]) -> list[Change]:
        current = self.current
        found = changes(current.documents if current else [], inputs.documents)
        edited = {change.subject for change in found}
        for name, was in current.profiles.items() if current else ():
            subject = f"EC2NodeClass/{name}"
            if subject not in edited and profiles[name] != was:
                diff = (f"-instance profile {was}", f"+instance profile {profiles[name]}")
                found.append(Change(subject, "changed", diff))
        return found

    def _store(self, inputs: Inputs, profiles: dict[str, str]) -> int:
        deployment = self._deployment
        by = call(deployment.outside.client("sts").get_caller_identity)["Arn"]
        try:
            version = self._control.apply(
                inputs.documents,
                now=deployment.clock.now(),
                by=by,
                profiles=profiles,
                over=self._switches,
            )
        except ConflictError as error:
            cause = "someone else has just applied or paused; nothing was stored, so run it again"
            raise Failure(cause) from error
        deployment.wake("a configuration was applied")
        return version


def _located(fault: Fault, objects: Sequence[Found]) -> Fault:
    """An object whose name is a placeholder is not found, and the fault keeps its subject."""
    classes = (each for each in objects if each.document["kind"] == "EC2NodeClass")
    places = (each.locate(fault) for each in classes)
    return next((place for place in places if place.subject == fault.subject), fault)


def _effects(book: Ledger, config: Config) -> Iterator[str]:
    """What the configuration means for the nodes that are running."""
    staying = (claim for claim in book.claims.values() if claim.state not in LEAVING)
    fates = Counter((claim.pool, fate) for claim in staying if (fate := _fate(claim, config)))
    for (pool, fate), count in sorted(fates.items()):
        yield f"{counted(count, 'node')} of pool {pool} will {fate}"
    for cap, used in book.used.items():
        if (limit := config.limit(cap)) is not None and used > limit:
            amounts = f"{cap.format(used)}, above its limit of {cap.format(limit)}"
            yield f"{name_of(cap)} stands at {amounts}: launches stop, and nothing is evicted"


def _fate(claim: Claim, config: Config) -> str:
    pool = config.pools.get(claim.pool)
    if pool is None:
        return "have no pool: they go once their pods fit elsewhere, or when they expire"
    digests = (
        (claim.pool_digest, pool.digest),
        (claim.class_digest, config.classes[pool.node_class].digest),
    )
    has_drifted = any(had and had != wanted for had, wanted in digests)
    return "be replaced as drifted, within the pool's budgets" if has_drifted else ""
