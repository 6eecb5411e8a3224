"""Defines an outage: time in which Dunnage could not act, and which counts toward no deadline."""

from dataclasses import dataclass
from datetime import datetime, timedelta

# Passes come every minute. A killed invocation's lease can hold them up for about three.
SHORTEST_OUTAGE = timedelta(minutes=5)


@dataclass(frozen=True, slots=True)
class Outage:
    """A stretch in which no pass could read the ledger, EC2's instances and the Nodes."""

    began_at: datetime
    ended_at: datetime
