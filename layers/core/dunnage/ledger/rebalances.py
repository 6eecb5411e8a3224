"""Remembers the spot offerings whose nodes have lately had a rebalance recommendation.

Unlike a shortage, this denies no pending pod a node. It only keeps working nodes from being traded
for offerings that EC2 expects to reclaim.
"""

from datetime import datetime, timedelta
from decimal import Decimal

from dunnage.ledger.table import Table, Write
from dunnage.model.supply import Stock

AT_RISK_FOR = timedelta(hours=3)
_KIND = "rebalance"


def record_rebalance(table: Table, offering: Stock, now: datetime) -> None:
    """Marks an offering as at risk for the next AT_RISK_FOR."""
    until = now + AT_RISK_FOR
    row = {"until": until, "expires": int(until.timestamp())}
    table.write(Write("Put", _KIND, " ".join(offering[:3]), row))


def offerings_at_risk(table: Table, now: datetime) -> frozenset[Stock]:
    """Returns the offerings that are at risk. A row that has been damaged by hand is left out."""
    return frozenset(
        Stock(*fields)
        for row in table.rows(_KIND)
        if len(fields := row["id"].split(" ")) == 3
        and isinstance(expires := row.get("expires"), Decimal | int)
        and now.timestamp() < expires
    )
