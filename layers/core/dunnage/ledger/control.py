"""Stores what the operator has asked for: the configuration, its history, and the pauses."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import lru_cache, partial
from typing import Any

from dunnage.config.loader import load_config
from dunnage.ledger import codec
from dunnage.ledger.content import content_of, pack, unpack
from dunnage.ledger.counters import Counters
from dunnage.ledger.signatures import Signature, signed
from dunnage.ledger.summaries import config_summary
from dunnage.ledger.table import (
    ABSENT,
    Condition,
    ConflictError,
    LedgerError,
    Row,
    Table,
    Write,
    as_read,
    at_revision,
    time_as_text,
)
from dunnage.ledger.unreadable import Unreadable, salvage
from dunnage.model.configuration import EVERY_POOL, Config, Pauses
from dunnage.model.pods import EPOCH

MAX_STORED_BYTES = 350_000  # gzipped; a DynamoDB item holds 400 KB
_FOR_PROFILES = 20_000
CONFIG = "config"
_ROW = ("control", "settings")
_PAUSE_ATTRIBUTES = ("paused_launches", "paused_removals")
_EVERYTHING = frozenset({EVERY_POOL})


@dataclass(frozen=True, slots=True)
class Switches:
    """The version in force and the pauses. Every reservation checks that they are as it read them.

    A change therefore binds as soon as it is made.
    """

    config_version: int = 0  # 0 until the first `apply`
    pauses: Pauses = field(default_factory=Pauses)
    revision: int = 0
    # Set while the row is damaged or lost. The fields above are then the safest reading of it.
    unreadable: Unreadable | None = None
    row: Row | None = field(default=None, compare=False, repr=False)  # as it was read

    def check(self) -> Write:
        """Returns a check that fails its transaction if the row has changed since it was read."""
        return Write("ConditionCheck", *_ROW, when=_unchanged(self))


@dataclass(frozen=True, slots=True)
class _SettingsRow:
    config_version: int
    paused_launches: tuple[str, ...]
    paused_removals: tuple[str, ...]
    revision: int


@dataclass(frozen=True, slots=True)
class Applied:
    """One version of the configuration."""

    version: int
    applied_at: datetime
    applied_by: str
    content: bytes

    @property
    def documents(self) -> list[dict[str, Any]]:
        """The documents of every kind, as they were applied."""
        return list(unpack(self.content)["documents"])

    @property
    def profiles(self) -> dict[str, str]:
        """The instance profile that each class's role was resolved to."""
        return dict(unpack(self.content)["profiles"])

    @property
    def roles(self) -> dict[str, list[str]]:
        """Under `source: Cluster`, the instance profiles of each role that nodes may have."""
        return dict(unpack(self.content).get("roles", {}))

    @property
    def config(self) -> Config:
        """The documents, validated and compiled."""
        return _compile(self.content)


class Control:
    """The rows that the operator writes. `unreadable` gathers the damaged ones that it has read."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.unreadable: list[Unreadable] = []

    def switches(self) -> Switches:
        """Returns the version in force and the pauses.

        If the row has lost its version, the newest stands in. If it has lost its pauses, everything
        counts as paused until the row is stored again.
        """
        row = self._table.get(*_ROW)
        if row is None:
            if not (newest := self._newest_version()):
                return Switches()
            lost = Unreadable(*_ROW, "config_version", "is gone, with the whole row")
            return self._damaged(Switches(newest, Pauses(_EVERYTHING, _EVERYTHING)), lost)
        everything = [EVERY_POOL]
        fallbacks = _settings_row(Switches()) | dict.fromkeys(_PAUSE_ATTRIBUTES, everything)
        stored, faults = salvage(row, partial(codec.from_row, _SettingsRow), fallbacks)
        pauses = Pauses(frozenset(stored.paused_launches), frozenset(stored.paused_removals))
        if not faults:
            return Switches(stored.config_version, pauses, stored.revision, row=row)
        version = stored.config_version or self._newest_version()
        return self._damaged(Switches(version, pauses, stored.revision, row=row), faults[0])

    def applied(self, version: int) -> Applied | None:
        """Returns one version, or None if there is none or its content cannot be read."""
        row = self._table.get(CONFIG, f"{version:06}") if version else None
        return self._applied(row) if row else None

    def history(self) -> list[Applied]:
        """Returns every version that can be read, the oldest first."""
        return [applied for row in self._table.rows(CONFIG) if (applied := self._applied(row))]

    def apply(
        self,
        documents: Sequence[Mapping[str, Any]],
        *,
        now: datetime,
        by: str = "",
        profiles: Mapping[str, str] | None = None,
        over: Switches | None = None,
        roles: Mapping[str, Sequence[str]] | None = None,
    ) -> int:
        """Stores the whole configuration as the next version, and returns its number.

        Raises ConflictError if anything was applied or paused since `over` was read.
        """
        stored = {"documents": documents, "profiles": profiles or {}}
        content = pack(stored | ({"roles": roles} if roles else {}), sort_keys=True)
        if len(content) > MAX_STORED_BYTES:
            raise LedgerError(
                f"the configuration is {len(content):,} bytes gzipped; "
                f"the table holds {MAX_STORED_BYTES:,}"
            )
        config = _compile(content)
        switches = over or self.switches()
        version = switches.config_version + 1
        while self._table.get(CONFIG, f"{version:06}"):  # the version was set back by hand
            version += 1
        row: Row = {"applied_at": now, "applied_by": by, "content": content}
        row["summary"] = config_summary(config)
        self._table.write(
            Write("Put", CONFIG, f"{version:06}", row, when=ABSENT),
            _storing(replace(switches, config_version=version), _known_pauses(switches)),
        )
        Counters(self._table).show_limits(config.limit)
        return version

    def set_pauses(
        self, pauses: Pauses, over: Switches | None = None, signature: Signature | None = None
    ) -> None:
        """Stores the pauses. Raises ConflictError if the row has changed since `over` was read."""
        self._table.write(_storing(over or self.switches(), pauses, signature))

    def change_pauses(
        self, change: Callable[[Pauses], Pauses], signature: Signature | None = None
    ) -> Pauses:
        """Applies a change to the pauses that are stored, and returns the result."""
        while True:
            switches = self.switches()
            changed = change(_known_pauses(switches))
            with suppress(ConflictError):  # someone else paused or applied in between
                if changed != switches.pauses or switches.unreadable:
                    self.set_pauses(changed, over=switches, signature=signature)
                return changed

    def _damaged(self, switches: Switches, fault: Unreadable) -> Switches:
        remedy = "run `dunnage ledger rebuild` or `dunnage apply -f`"
        if switches.pauses != _known_pauses(replace(switches, unreadable=fault)):
            remedy = f"its pauses are unknown, so they count as set until you {remedy}"
        self.unreadable.append(replace(fault, remedy=remedy))
        return replace(switches, unreadable=self.unreadable[-1])

    def _newest_version(self) -> int:
        ids = [row["id"] for row in self._table.rows(CONFIG)]
        return max(map(int, filter(str.isdecimal, ids)), default=0)

    def _applied(self, row: Row) -> Applied | None:
        fallbacks = {"applied_at": time_as_text(EPOCH), "applied_by": ""}
        signature, faults = salvage(row, partial(codec.from_row, _Signature), fallbacks)
        self.unreadable += faults
        if not row["id"].isdecimal():
            self.unreadable.append(Unreadable.of(row, "id", "is not a version number"))
            return None
        try:
            content = _checked(content_of(row))
        except ValueError as error:
            fault = Unreadable.of(row, "content", f"is not valid ({error})")
            remedy = "if it is in force, run `dunnage apply -f`; then `dunnage ledger rebuild`"
            self.unreadable.append(replace(fault, remedy=remedy))
            return None
        return Applied(int(row["id"]), signature.applied_at, signature.applied_by, content)


def is_storable(documents: Sequence[Mapping[str, Any]]) -> bool:
    """Returns whether one row holds these documents, with room left for their instance profiles."""
    return len(pack(documents, sort_keys=True)) <= MAX_STORED_BYTES - _FOR_PROFILES


@dataclass(frozen=True, slots=True)
class _Signature:
    applied_at: datetime
    applied_by: str


def _known_pauses(switches: Switches) -> Pauses:
    """Returns the pauses that the operator set, without those that stand in for lost ones."""
    if switches.unreadable is None:
        return switches.pauses
    fallbacks = _settings_row(Switches())
    stored, _ = salvage(switches.row or {}, partial(codec.from_row, _SettingsRow), fallbacks)
    return Pauses(frozenset(stored.paused_launches), frozenset(stored.paused_removals))


def _unchanged(switches: Switches) -> Condition:
    if switches.row is None:
        return at_revision(switches.revision)
    # With the version, because revisions start again from 1 when the row is lost.
    return as_read(switches.row, "revision", "config_version")


def _settings_row(switches: Switches) -> Row:
    launches, removals = sorted(switches.pauses.launches), sorted(switches.pauses.removals)
    version, revision = switches.config_version, switches.revision
    return codec.to_row(_SettingsRow(version, tuple(launches), tuple(removals), revision))


def _storing(switches: Switches, pauses: Pauses, signature: Signature | None = None) -> Write:
    row = _settings_row(replace(switches, pauses=pauses, revision=switches.revision + 1))
    row |= signed(switches.row, switches.pauses, pauses, signature)
    return Write("Put", *_ROW, row, when=_unchanged(switches))


@lru_cache(maxsize=2)
def _checked(content: bytes) -> bytes:
    if not unpack(content).keys() >= {"documents", "profiles"}:
        raise ValueError("it holds no configuration")
    return content


@lru_cache(maxsize=2)
def _compile(content: bytes) -> Config:
    stored = unpack(content)
    config, profiles = load_config(stored["documents"]), stored["profiles"]
    classes = {
        name: replace(node_class, instance_profile=profiles.get(name, node_class.instance_profile))
        for name, node_class in config.classes.items()
    }
    return replace(config, classes=classes)
