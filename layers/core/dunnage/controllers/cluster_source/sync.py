"""Reads the cluster's objects at the start of a pass, and stores their valid changes as a version.

The rest of the pass knows only the stored version. So a reading that fails changes nothing, and a
change binds just as one that `dunnage apply` has stored.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta

from dunnage.config.digests import digest
from dunnage.config.documents import Entry, entry_of, key_of_document, remark_on
from dunnage.config.faults import Fault
from dunnage.config.loader import compile_config
from dunnage.controllers.cluster_source.acceptance import (
    Acceptance,
    Entries,
    Key,
    accept,
    changed_keys,
    named_by,
)
from dunnage.controllers.cluster_source.account import AccountCheck
from dunnage.controllers.cluster_source.statuses import Verdict, write_statuses
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import KARPENTER, PassState, with_current_configuration
from dunnage.kube.config_objects import ConfigObjects, read_config_objects
from dunnage.kube.source import Source
from dunnage.kube.transport import Json
from dunnage.ledger.control import Applied, Control

APPLIED_BY = "the cluster"
# A tool that applies objects one by one, or deletes and recreates them, is done by then.
DELETION_COUNTS_AFTER = timedelta(seconds=50)
# What a refused object lacked, such as a subnet's tag, may appear with no change to the object.
_RETRY_AFTER = timedelta(seconds=50)
_RECHECK_AFTER = timedelta(minutes=30)
_BETWEEN_READINGS = timedelta(seconds=5)  # quick passes may follow each other much faster
_MOST_FAULTS_KEPT = 20
_MAX_MESSAGE = 1000
_UNFILLED = "fill it in before the object is applied"


def sync_configuration(state: PassState, report: PassReport) -> PassState:
    """Returns the state with the version that is in force once the cluster's changes are stored."""
    applied, runtime = state.applied, state.runtime
    if applied is None or not state.config.settings.reads_cluster:
        report.status = replace(report.status, source_digest="", source_faults={})
        return state
    if not state.is_quick or state.now >= runtime.source_read_at + _BETWEEN_READINGS:
        with report.isolating("read the configuration from the cluster"):
            is_changed = _sync(state, report, applied)
            runtime.source_read_at = state.now
            state = with_current_configuration(state, report) if is_changed else state
    for subject, fault in report.status.source_faults.items():
        tell = report.problems.append if subject == KARPENTER else report.set_aside
        tell(f"{subject}: {fault}")
    return state


def _beside_karpenter(sign: str) -> str:
    """Returns why nothing is done under `source: Cluster`, given the sign that Karpenter runs."""
    return (
        f"it is running ({sign}) and acts on the same NodePools, so Dunnage launches and removes"
        " nothing; scale Karpenter to 0, or apply Settings with source: Table"
    )


def _sync(state: PassState, report: PassReport, applied: Applied) -> bool:
    """Returns whether the version has changed, or whether Karpenter has come or gone."""
    runtime, settings, status = state.runtime, state.config.settings, report.status
    source = Source(runtime.transport, runtime.check_time, runtime.workers)
    reading = read_config_objects(source, settings.buffer_namespaces, state.now)
    was_beside_karpenter = KARPENTER in status.source_faults
    if reading.karpenter and not settings.shadow:
        faults = {KARPENTER: _beside_karpenter(reading.karpenter)}
        report.status = replace(status, source_digest="", source_faults=faults)
        return not was_beside_karpenter

    # A pool that has a remark belongs to EKS Auto Mode.
    objects = [raw for raw in reading.objects if not remark_on(raw, ())]
    with_status = [] if settings.shadow else [r for r in objects if r["kind"] != "PodTemplate"]
    seen = _digest_of(objects, reading, applied.version)
    if seen == status.source_digest and state.now < status.source_due_at:
        write_statuses(state, report, [(raw, None) for raw in with_status])
        return False

    stored = _entries(applied.documents)
    may_delete = seen == status.source_digest
    changes = _Changes(stored, objects, reading, settings.buffer_namespaces, may_delete=may_delete)
    check = AccountCheck(runtime, applied.roles)
    acceptance = accept(changes.stored, changes.wanted, check)
    version = applied.version
    if changed_keys(stored, acceptance.entries):
        version = _store(state, applied, acceptance.entries, check)
        report.telemetry.log("Stored the cluster's configuration", version=version)
    refusals = {
        key: _refusal(faults, is_kept=key in acceptance.entries)
        for key, faults in {**acceptance.refused, **changes.not_allowed}.items()
    }
    verdicts = [(raw, _verdict(key_of_document(raw), refusals, acceptance)) for raw in with_status]
    is_written = write_statuses(state, report, verdicts)
    wait = _RECHECK_AFTER if is_written and not acceptance.refused else _RETRY_AFTER
    faults = {"/".join(key): refusals[key] for key in sorted(refusals)[:_MOST_FAULTS_KEPT]}
    report.status = replace(
        report.status,
        source_digest=_digest_of(objects, reading, version),
        source_due_at=state.now + (DELETION_COUNTS_AFTER if changes.has_deferred else wait),
        source_faults=changes.remarks | faults,
    )
    return version != applied.version or was_beside_karpenter


class _Changes:
    """The documents that a reading asks for, with those that it is no reason to remove."""

    def __init__(
        self,
        stored: Entries,
        objects: Sequence[Json],
        reading: ConfigObjects,
        buffer_namespaces: frozenset[str],
        *,
        may_delete: bool,
    ) -> None:
        def is_allowed(key: Key) -> bool:
            return key[0] != "CapacityBuffer" or key[1].partition("/")[0] in buffer_namespaces

        listed = {key_of_document(raw): raw for raw in objects}
        outside = [Fault("its namespace is not among the Settings' bufferNamespaces")]
        self.not_allowed = {key: outside for key in listed if not is_allowed(key)}
        self.stored = {key: entry for key, entry in stored.items() if is_allowed(key)}
        self.wanted = _entries(
            [raw for key, raw in listed.items() if is_allowed(key) and key[0] != "PodTemplate"]
        )
        named = {named_by(entry) for entry in (*self.wanted.values(), *self.stored.values())}
        self.wanted |= _entries([listed[key] for key in named if key in listed])

        absent = self.stored.keys() - self.wanted.keys()
        self.remarks = dict(_remarks(listed, reading, absent))
        undefined = reading.undefined_kinds
        undefined |= {"PodTemplate"} if "CapacityBuffer" in undefined else set()
        has_pools = any(kind == "NodePool" for kind, _ in listed)
        deleted = {key for key in absent if has_pools and key[0] not in ("Settings", *undefined)}
        self.has_deferred = bool(deleted) and not may_delete
        self.wanted |= {
            key: self.stored[key] for key in absent - (deleted if may_delete else set())
        }


def _remarks(
    listed: Mapping[Key, Json], reading: ConfigObjects, absent: set[Key]
) -> Iterator[tuple[str, str]]:
    """Yields each kind of which the stored objects stay though the cluster lists none, and why."""
    if not any(kind == "NodePool" for kind, _ in listed):
        yield "NodePool", "the cluster has none, so all that is stored stays in force"
    for kind in sorted(reading.undefined_kinds & {"NodePool", *(kind for kind, _ in absent)}):
        remedy = "run `dunnage schema --crds | kubectl apply -f -`"
        yield kind, f"the cluster has no such CRD, so those stored stay in force; {remedy}"


def _entries(documents: Sequence[Mapping[str, object]]) -> dict[Key, Entry]:
    entries = (entry_of(document, {}, strict=True, remedy=_UNFILLED) for document in documents)
    return {entry.key: entry for entry in entries if entry}


def _digest_of(objects: Sequence[Json], reading: ConfigObjects, version: int) -> str:
    """Returns a digest of all that a check depends on, but for the account. No status is in it."""
    written = [
        [raw["metadata"].get(name) for name in ("uid", "generation", "annotations")]
        + [raw.get("spec"), raw.get("template")]
        for raw in objects
    ]
    return digest({"objects": written, "undefined": sorted(reading.undefined_kinds), "in": version})


def _store(state: PassState, applied: Applied, entries: Entries, check: AccountCheck) -> int:
    """Stores the next version. Raises ConflictError if another was stored since the pass began."""
    classes = compile_config([entry.sound for entry in entries.values() if entry.sound]).classes
    old_profiles = applied.profiles
    profiles = {
        name: profile
        for name, node_class in classes.items()
        if (profile := check.profile_of(node_class) or old_profiles.get(name))
    }
    control = Control(state.runtime.table)
    # The pass's own pauses may be those of yielding to Karpenter, which must not be stored.
    switches = replace(state.switches, pauses=control.switches().pauses)
    return control.apply(
        [entries[key].document for key in sorted(entries)],
        now=state.now,
        by=APPLIED_BY,
        profiles=profiles,
        over=switches,
        roles=applied.roles,
    )


def _refusal(faults: Sequence[Fault], *, is_kept: bool) -> str:
    outcome = "Its last good version stays in force" if is_kept else "It is not in force"
    return f"{outcome}: {'; '.join(map(str, faults))}"[:_MAX_MESSAGE]


def _verdict(key: Key, refusals: Mapping[Key, str], acceptance: Acceptance) -> Verdict:
    if key in refusals:
        return Verdict(False, refusals[key])
    warnings = "; ".join(map(str, acceptance.warnings.get(key, ())))
    return Verdict(True, f"In force, but: {warnings}"[:_MAX_MESSAGE] if warnings else "In force")
