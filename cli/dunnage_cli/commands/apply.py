"""Runs `dunnage apply`, which adds to the stored configuration or changes it."""

from collections.abc import Sequence

from dunnage.config.documents import entry_of, remark_on
from dunnage.config.faults import Fault, InvalidConfig
from dunnage.kube.manifests import KINDS
from dunnage_cli.deployment import connect
from dunnage_cli.inputs.files import Found, read_objects
from dunnage_cli.options import Format
from dunnage_cli.target import Target
from dunnage_cli.terminal import complain, counted
from dunnage_cli.versions.proposal import Proposal, stored_objects


def run(
    target: Target,
    paths: list[str],
    values: list[str] | None,
    *,
    prune: bool,
    dry_run: bool,
    output: Format,
    is_sure: bool = False,
) -> None:
    """Merges the files' objects with the stored ones, unless pruning, and submits the result."""
    objects, faults = read_objects(paths)
    remarks = [
        source.locate(remark)
        for source in objects
        if source.document["kind"] not in KINDS and (remark := remark_on(source.document, KINDS))
    ]
    given = [(source, key) for source in objects if (key := _key(source, values or ()))]
    if not given:
        raise InvalidConfig([*faults, *remarks, *_nothing_to_apply([*faults, *remarks])])
    if others := len(objects) - len(given) - len(remarks):
        complain(f"skipped {counted(others, 'object')} of other kinds", warning=True)

    proposal = Proposal(connect(target, to_write=not dry_run))
    replaced = {key for _, key in given}
    stored = [] if prune else stored_objects(proposal.current)
    kept = [source for source in stored if _key(source, ()) not in replaced]
    proposal.submit(
        [*(source for source, _ in given), *kept],
        values,
        dry_run=dry_run,
        output=output,
        faults=[*faults, *remarks],
        is_sure=is_sure,
    )


def _key(source: Found, values: Sequence[str]) -> tuple[str, str] | None:
    """Returns the key by which an object replaces a stored one, or None if it is not ours."""
    if source.document["kind"] in KINDS or remark_on(source.document, KINDS):
        return None
    entry = entry_of(
        source.document, dict(value.partition("=")[::2] for value in values), strict=True
    )
    if entry is None:
        return None
    # There is one Settings, whatever it is called.
    return ("Settings", "") if entry.key[0] == "Settings" else entry.key


def _nothing_to_apply(faults: Sequence[Fault]) -> list[Fault]:
    cause = "the input holds no NodePool, EC2NodeClass or Settings"
    return [Fault(cause)] if all(fault.warning for fault in faults) else []
