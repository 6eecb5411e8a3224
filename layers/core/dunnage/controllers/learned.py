"""The stored back-offs, suspects and breakers that still hold under the current configuration."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from hashlib import sha256

from dunnage.ledger.control import Applied
from dunnage.ledger.feedback import Feedback
from dunnage.ledger.launch_history import Breaker, LaunchHistory
from dunnage.ledger.status import Status
from dunnage.model.backoff import Backoff
from dunnage.model.blame import Suspect, Trait
from dunnage.model.claims import Claim
from dunnage.model.clock import Clock
from dunnage.model.supply import Supply
from dunnage.planning.feedback.backoff import trial_times
from dunnage.planning.feedback.blame import by_urgency
from dunnage.planning.feedback.disputes import refused_workloads


@dataclass(frozen=True)
class Learned:
    """What earlier launches have taught, without what time or an `apply` has made obsolete."""

    applied: Applied | None
    feedback: Feedback
    history: LaunchHistory
    clock: Clock

    def supply(
        self, status: Status, claims: Iterable[Claim], waiting: Collection[str] | None = None
    ) -> Supply:
        """Returns the part of the supply that the table alone tells.

        `waiting` are the workloads that need a node, if the cluster has been read.
        """
        now, backoffs = self.clock.now(), self.backoffs()
        zones = [Suspect(Trait.ZONE, zone, why) for zone, why in status.impaired_zones.items()]
        stored = [
            suspect
            for suspect in self.feedback.suspects(now)
            if self._is_current(suspect)
            and (suspect.node_class or suspect.value not in status.impaired_zones)
        ]
        return Supply(
            shortages=self.history.shortages(now),
            observed=self.history.observed,
            suspects=(*zones, *by_urgency(stored)),
            shortfalls=dict(self.feedback.shortfalls),
            backoffs=backoffs,
            trials=trial_times(backoffs, claims, backoffs if waiting is None else waiting),
            refused=refused_workloads(status.disputed, now),
        )

    def backoffs(self) -> dict[str, Backoff]:
        """Returns each workload's back-off, unless it is forgotten or outdated."""
        return {
            workload: backoff
            for workload, backoff in self.feedback.backoffs.items()
            if self.clock.now() < backoff.forgotten_at and not self.is_outdated(backoff)
        }

    def is_outdated(self, backoff: Backoff) -> bool:
        """Whether a pool that failed the workload, or that pool's class, has been changed since."""
        return any(self.pool_digest(pool) != digest for pool, digest in backoff.pools.items())

    def pool_digest(self, pool: str) -> str:
        """Returns a digest that any change to the pool, or to its class, alters."""
        return _pool_digests(self.applied).get(pool, "") if self.applied else ""

    def suspects_of(self, node_class: str) -> list[Suspect]:
        """Returns a class's suspects, with those that are no longer avoided but still counted."""
        return [
            suspect
            for suspect in self.feedback.all_suspects
            if suspect.node_class == node_class
            and self._is_current(suspect)
            and self.clock.now() < suspect.forgotten_at
        ]

    def breaker(self, node_class: str, class_digest: str) -> Breaker:
        """Returns a class's breaker. An `apply` since its last failure allows a trial at once."""
        breaker = self.history.breaker(node_class, class_digest)
        if breaker.is_tripped and self.applied and self.applied.applied_at > breaker.failed_at:
            return replace(breaker, open_until=self.applied.applied_at)
        return breaker

    def _is_current(self, suspect: Suspect) -> bool:
        if not suspect.node_class:
            return True
        node_class = self.applied.config.classes.get(suspect.node_class) if self.applied else None
        return node_class is not None and node_class.digest == suspect.class_digest


@lru_cache(maxsize=1)
def _pool_digests(applied: Applied) -> Mapping[str, str]:
    specs = {
        (document["kind"], document.get("metadata", {}).get("name")): document.get("spec")
        for document in applied.documents
    }
    digests = {}
    for name, pool in applied.config.pools.items():
        both = [specs.get(("NodePool", name)), specs.get(("EC2NodeClass", pool.node_class))]
        digests[name] = sha256(json.dumps(both).encode()).hexdigest()[:12]
    return digests
