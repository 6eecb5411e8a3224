"""Stores the latest peaks and troughs of the cluster's workloads, all in one row."""

from collections.abc import Mapping
from dataclasses import dataclass

from dunnage.ledger.codec import from_row, to_row
from dunnage.ledger.table import Table, Write
from dunnage.ledger.unreadable import UnreadableRowError
from dunnage.model.swings import Level, Levels

_KIND, _ID = "demand", "workloads"


@dataclass(frozen=True, slots=True)
class _Row:
    levels: Mapping[str, tuple[Level, ...]]


def read_levels(table: Table) -> Mapping[str, Levels]:
    """Returns each workload's peaks and troughs. A row that was damaged by hand holds none."""
    row = table.get(_KIND, _ID)
    try:
        return from_row(_Row, row).levels if row else {}
    except UnreadableRowError:
        return {}


def write_levels(table: Table, levels: Mapping[str, Levels]) -> None:
    """Replaces the peaks and troughs of all workloads."""
    table.write(Write("Put", _KIND, _ID, to_row(_Row(levels))))
