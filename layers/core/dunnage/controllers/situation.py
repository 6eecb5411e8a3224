"""Gathers everything that a plan depends on."""

from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256

from dunnage.aws.discovery import Discovery
from dunnage.aws.errors import AwsError
from dunnage.controllers.launch.launcher import is_on_trial
from dunnage.controllers.state import PassState
from dunnage.ledger.launch_history import FIRST_SHORTAGE
from dunnage.ledger.rebalances import offerings_at_risk
from dunnage.model.caps import largest, summed
from dunnage.model.claims import State
from dunnage.model.cluster import Cluster
from dunnage.model.nodes import Node
from dunnage.model.situation import Situation
from dunnage.model.supply import ClassSupply, Shortage, Stock, Supply


def fingerprint(state: PassState, nodes: Mapping[str, Node]) -> str:
    """Of what is cheap to read. While it holds, there is no need to list the running pods."""
    pod_count = state.reader.pod_count()
    facts = (
        sorted(state.reader.pending_uids()),
        state.now if pod_count is None else pod_count,
        [(claim.id, claim.state, claim.notice) for claim in state.ledger.claims.values()],
        [(n.name, n.ready, n.protected, n.cordoned, n.taints) for n in nodes.values()],
        state.switches.revision,
    )
    return _digest(facts)


def note_comings_and_goings(state: PassState, cluster: Cluster) -> None:
    """`consolidateAfter` counts from the last change to a node's pods."""
    for claim in state.ledger.having(State.READY):
        if node := state.node_of(claim):
            pods = cluster.pods_on(node.name)
            digest = _digest(sorted(pod.uid for pod in pods if not pod.belongs_to_node))
            if digest != claim.pods_digest:
                state.runtime.check_time()
                state.ledger.save(replace(claim, pods_digest=digest, quiet_since=state.now))


class SituationReader:
    def __init__(self, state: PassState, cluster: Cluster) -> None:
        self._state = state
        self._cluster = cluster
        self._found: dict[str, ClassSupply] = {}
        self._set_aside: dict[Stock, Shortage] = {}
        self.failures: dict[str, str] = {}  # classes that could not be looked up, and why
        self.discover()

    def discover(self) -> None:
        runtime, config = self._state.runtime, self._state.config
        ec2, ssm = runtime.client("ec2"), runtime.client("ssm")
        discovery = Discovery(ec2, ssm, runtime.cluster, self._state.now)
        self._found, self.failures = {}, {}
        for name in sorted({pool.node_class for pool in config.pools.values()}):
            runtime.check_time()
            try:
                self._found[name] = discovery.supply(config.classes[name])
            except AwsError as error:
                self.failures[name] = str(error)

    def set_aside(self, stock: Stock, code: str) -> None:
        """For this pass only: stored, one pod that cannot be served would shut out the next."""
        self._set_aside[stock] = Shortage(code, self._state.now + FIRST_SHORTAGE)

    def situation(self) -> Situation:
        """With the ledger as it stands now."""
        state, book = self._state, self._state.ledger
        claims = tuple(book.claims.values())
        return Situation(
            now=state.now,
            cluster=self._cluster,
            config=state.config,
            catalog=state.runtime.catalog,
            supply=self._supply(),
            claims=claims,
            # The two agree, unless someone has edited the table.
            used=largest((book.used, summed(claim.charges for claim in claims))),
            pauses=state.switches.pauses,
        )

    def _supply(self) -> Supply:
        state, now = self._state, self._state.now
        blocked, failing = dict(self.failures), set()
        for name, node_class in state.config.classes.items():
            breaker = state.history.breaker(name, node_class.digest)
            if now < breaker.open_until:
                until = f"{breaker.open_until:%H:%M} UTC"
                blocked[name] = f"its breaker is open until {until}: {breaker.why}"
            elif is_on_trial(state, name, node_class.digest):
                blocked[name] = f"one node is on trial after this: {breaker.why}"
            if breaker.is_failing(now):
                failing.add(name)
        return Supply(
            classes={name: self._left_for(name, found) for name, found in self._found.items()},
            blocked=blocked,
            failing=frozenset(failing),
            shortages=state.history.shortages(now) | self._set_aside,
            observed=state.history.observed,
            at_risk=offerings_at_risk(state.runtime.table, now),
        )

    def _left_for(self, node_class: str, found: ClassSupply) -> ClassSupply:
        """Classes may select the same Elastic IPs."""
        if found.addresses is None:
            return found
        taken = {
            c.address for c in self._state.ledger.claims.values() if c.node_class != node_class
        }
        return replace(found, addresses=tuple(one for one in found.addresses if one not in taken))


def _digest(facts: object) -> str:
    return sha256(repr(facts).encode()).hexdigest()[:16]
