"""Defines the input of the planner."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from dunnage.model.caps import Cap, Charges
from dunnage.model.catalog import Catalog
from dunnage.model.claims import Claim
from dunnage.model.cluster import Cluster
from dunnage.model.configuration import Config, Pauses
from dunnage.model.pods import EPOCH
from dunnage.model.supply import Supply
from dunnage.model.surge import free_surge
from dunnage.model.swings import Levels


@dataclass(frozen=True, slots=True)
class Situation:
    """Everything that a plan depends on, as read at one moment."""

    now: datetime
    cluster: Cluster
    config: Config
    catalog: Catalog
    supply: Supply
    claims: tuple[Claim, ...] = ()
    used: Charges = field(default_factory=dict)  # with nodes that are not ours, for the cluster cap
    pauses: Pauses = field(default_factory=Pauses)
    # When the last outage ended. Time before it counts toward no deadline.
    usable_since: datetime = EPOCH
    may_surge: bool = False  # `limit` and `room` are those of a drain's replacement
    demand: Mapping[str, Levels] = field(default_factory=dict)  # by workload: peaks and troughs

    def limit(self, cap: Cap) -> int | None:
        """Returns a cap's limit, or None if it has none. Elastic IPs are limited by supply.

        Slots that are kept for replacements, and that none holds, are left out.
        """
        if not cap.addresses:
            limit = self.config.limit(cap)
            if limit is None or self.may_surge:
                return limit
            return limit - free_surge(self.config, self.claims, cap)
        supply = self.supply.classes.get(cap.addresses)
        return None if supply is None or supply.addresses is None else len(supply.addresses)

    def room(self, cap: Cap) -> int | None:
        """Returns how much of a cap may still be reserved, or None if it has no limit."""
        limit = self.limit(cap)
        return None if limit is None else max(0, limit - self.used.get(cap, 0))
