"""What the operator has asked for: the applied configuration, its history, and the pauses."""

import gzip
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import lru_cache
from typing import Any

from dunnage.config.loader import load_config
from dunnage.ledger.counters import Counters
from dunnage.ledger.table import ABSENT, LedgerError, Row, Table, Write, at_revision
from dunnage.model.configuration import Config, Pauses

MAX_STORED_BYTES = 350_000  # gzipped; a DynamoDB item holds 400 KB
_ROW = ("control", "settings")
_CONFIG = "config"


@dataclass(frozen=True, slots=True)
class Switches:
    """The one row that every reservation checks, so that a change binds as soon as it is made."""

    config_version: int = 0  # 0 until the first `apply`
    pauses: Pauses = field(default_factory=Pauses)
    revision: int = 0

    def check(self) -> Write:
        return Write("ConditionCheck", *_ROW, when=at_revision(self.revision))


@dataclass(frozen=True, slots=True)
class Applied:
    """One version of the configuration."""

    version: int
    applied_at: datetime
    applied_by: str
    content: bytes

    @property
    def documents(self) -> list[dict[str, Any]]:
        return list(_unpack(self.content)["documents"])

    @property
    def profiles(self) -> dict[str, str]:
        """The instance profile that each class's role was resolved to."""
        return dict(_unpack(self.content)["profiles"])

    @property
    def config(self) -> Config:
        return _compile(self.content)


class Control:
    def __init__(self, table: Table) -> None:
        self._table = table

    def switches(self) -> Switches:
        row = self._table.get(*_ROW)
        if row is None:
            return Switches()
        pauses = Pauses(frozenset(row["paused_launches"]), frozenset(row["paused_removals"]))
        return Switches(int(row["config_version"]), pauses, int(row["revision"]))

    def applied(self, version: int) -> Applied | None:
        row = self._table.get(_CONFIG, f"{version:06}") if version else None
        return _applied(row) if row else None

    def history(self) -> list[Applied]:
        return [_applied(row) for row in self._table.rows(_CONFIG)]

    def apply(
        self,
        documents: Sequence[Mapping[str, Any]],
        *,
        now: datetime,
        by: str = "",
        profiles: Mapping[str, str] | None = None,
        over: Switches | None = None,
    ) -> int:
        """Stores the whole configuration as the next version, and returns its number.

        Raises ConflictError if anything was applied or paused since `over` was read.
        """
        text = json.dumps({"documents": documents, "profiles": profiles or {}}, sort_keys=True)
        content = gzip.compress(text.encode(), mtime=0)
        if len(content) > MAX_STORED_BYTES:
            raise LedgerError(
                f"the configuration is {len(content):,} bytes gzipped; "
                f"the table holds {MAX_STORED_BYTES:,}"
            )
        config = _compile(content)
        switches = over or self.switches()
        version = switches.config_version + 1
        row = {"applied_at": now, "applied_by": by, "content": content}
        self._table.write(
            Write("Put", _CONFIG, f"{version:06}", row, when=ABSENT),
            _storing(replace(switches, config_version=version)),
        )
        Counters(self._table).show_limits(config.limit)
        return version

    def set_pauses(self, pauses: Pauses, over: Switches | None = None) -> None:
        self._table.write(_storing(replace(over or self.switches(), pauses=pauses)))


def _storing(switches: Switches) -> Write:
    row = {
        "config_version": switches.config_version,
        "paused_launches": sorted(switches.pauses.launches),
        "paused_removals": sorted(switches.pauses.removals),
        "revision": switches.revision + 1,
    }
    return Write("Put", *_ROW, row, when=at_revision(switches.revision))


def _applied(row: Row) -> Applied:
    applied_at = datetime.fromisoformat(row["applied_at"])
    return Applied(int(row["id"]), applied_at, row["applied_by"], bytes(row["content"]))


def _unpack(content: bytes) -> Any:
    return json.loads(gzip.decompress(content))


@lru_cache(maxsize=2)
def _compile(content: bytes) -> Config:
    stored = _unpack(content)
    config = load_config(stored["documents"])
    classes = {
        name: replace(each, instance_profile=stored["profiles"].get(name, each.instance_profile))
        for name, each in config.classes.items()
    }
    return replace(config, classes=classes)
