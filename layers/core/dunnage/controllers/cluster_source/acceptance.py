"""Decides which of the changes to the cluster's objects are stored.

A change is refused if it has an error, or gives one to an object that depends on it. The object
then keeps its stored version, and the other changes go ahead.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from dunnage.config.checks_documents import CLASS_NAME
from dunnage.config.documents import Entry
from dunnage.config.faults import Fault
from dunnage.config.parsing import dig
from dunnage.config.schema.buffers import CapacityBuffer
from dunnage.ledger.control import MAX_STORED_BYTES, is_storable

Key = tuple[str, str]  # kind and name
Entries = Mapping[Key, Entry]
Faults = Mapping[Key, Sequence[Fault]]
Check = Callable[[Sequence[Entry]], Faults]

# Other objects name these. Their own errors are dealt with first, as they may cause the rest.
_NAMED_BY_OTHERS = ("EC2NodeClass", "PodTemplate")


@dataclass(frozen=True, slots=True)
class Acceptance:
    """The configuration that is to be in force, and how it differs from what was asked for."""

    entries: Entries
    refused: Faults  # the errors of each change that was left out, a deletion too
    warnings: Faults


def accept(stored: Entries, wanted: Entries, check: Check) -> Acceptance:
    """Returns `wanted`, with the stored version in place of each change that is refused."""
    entries, refused = dict(wanted), dict[Key, Sequence[Fault]]()
    old_faults = cache(lambda: check(list(stored.values())))
    blamed: Faults = _errors({key: entry.faults for key, entry in wanted.items()})
    while True:
        refused |= blamed
        entries = {key: entry for key, entry in entries.items() if key not in blamed}
        entries |= {key: stored[key] for key in blamed if key in stored}
        changed = changed_keys(stored, entries)
        # Where only so many are allowed, it is the last that get the errors.
        faults = check([entries[key] for key in sorted(entries, key=lambda k: (k in changed, k))])
        blamed = _to_blame(_errors(faults), entries, changed, old_faults)
        blamed = blamed or _too_large(entries, changed)
        if not blamed:
            break
    named = {named_by(entry) for entry in entries.values()}
    in_use = {key: e for key, e in entries.items() if key[0] != "PodTemplate" or key in named}
    return Acceptance(in_use, _with_causes(refused, wanted, in_use), faults)


def changed_keys(before: Entries, after: Entries) -> set[Key]:
    """Returns the keys of the documents that were added, changed or removed."""
    common = before.keys() & after.keys()
    changed = {key for key in common if before[key].document != after[key].document}
    return changed | (before.keys() ^ after.keys())


def named_by(entry: Entry) -> Key | None:
    """Returns the key of a pool's class, or of a buffer's PodTemplate."""
    if isinstance(entry.sound, CapacityBuffer) and entry.sound.template_key:
        return "PodTemplate", entry.sound.template_key
    class_name = dig(entry.document, *CLASS_NAME)
    return None if class_name is None else ("EC2NodeClass", str(class_name))


def _errors(faults: Faults) -> dict[Key, list[Fault]]:
    errors = {key: [fault for fault in own if not fault.warning] for key, own in faults.items()}
    return {key: own for key, own in errors.items() if own}


def _to_blame(
    errors: Faults, entries: Entries, changed: set[Key], old_faults: Callable[[], Faults]
) -> Faults:
    """Returns the changes to refuse next, each with its errors.

    An error that an unchanged object had already, as when a type has left the catalog, stops none.
    """
    own = {key: faults for key, faults in errors.items() if key in changed}
    if own:
        return {key: faults for key, faults in own.items() if key[0] in _NAMED_BY_OTHERS} or own
    blamed: dict[Key, list[Fault]] = {}
    for key, faults in errors.items():
        for cause in changed.intersection(_related(key, entries)):
            new = [fault for fault in faults if fault not in old_faults().get(key, ())]
            if new and cause in entries:
                subject = f"it would break {'/'.join(key)}"
                blamed.setdefault(cause, []).extend(replace(f, subject=subject) for f in new)
            elif new:
                blamed[cause] = [Fault(f"it was deleted, but {'/'.join(key)} names it")]
    return blamed


def _related(key: Key, entries: Entries) -> Iterator[Key | None]:
    """Yields the keys of the object that this one names, and of those that name it."""
    yield named_by(entries[key])
    yield from (other for other, entry in entries.items() if named_by(entry) == key)


def _too_large(entries: Entries, changed: set[Key]) -> Faults:
    """Returns an error for the largest change, if the table cannot hold the configuration."""
    written = changed & entries.keys()
    if not written or is_storable([entry.document for entry in entries.values()]):
        return {}
    largest = max(sorted(written), key=lambda key: len(json.dumps(entries[key].document)))
    cause = f"with it, the configuration would pass {MAX_STORED_BYTES:,} bytes gzipped"
    return {largest: [Fault(cause)]}


def _with_causes(refused: Faults, wanted: Entries, accepted: Entries) -> Faults:
    """Returns the refusals, with the cause where it lies in the object that another names."""
    explained = dict(refused)
    for key, entry in wanted.items():
        named = named_by(entry)
        if named and named[0] == "PodTemplate" and named in refused:
            # A PodTemplate has no status of its own.
            own = refused.get(key, ()) if named in accepted else ()
            subject = "/".join(named)
            explained[key] = [*(replace(f, subject=subject) for f in refused[named]), *own]
        elif named and named[0] == "EC2NodeClass" and named not in accepted and key in refused:
            fate = "was refused: see its status" if named in refused else "does not exist"
            missing = Fault(f"the EC2NodeClass {named[1]} {fate}", CLASS_NAME)
            explained[key] = [missing, *(f for f in refused[key] if f.path != CLASS_NAME)]
    return {key: faults for key, faults in explained.items() if key[0] != "PodTemplate"}
