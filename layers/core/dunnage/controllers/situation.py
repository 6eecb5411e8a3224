"""Gathers everything that a plan depends on, and tells when none of it has changed."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import timedelta
from hashlib import sha256

from dunnage.aws.discovery import Discovery
from dunnage.aws.errors import AwsError
from dunnage.controllers.demand import note_demand
from dunnage.controllers.launch.launcher import is_on_trial
from dunnage.controllers.state import PassState
from dunnage.ledger.launch_history import FIRST_SHORTAGE
from dunnage.ledger.rebalances import offerings_at_risk
from dunnage.ledger.swings import read_levels
from dunnage.ledger.table import ConflictError
from dunnage.model.backoff import static_workload, workload_of
from dunnage.model.caps import largest, summed
from dunnage.model.claims import LEAVING, Claim, State
from dunnage.model.cluster import Cluster
from dunnage.model.configuration import EVERY_POOL, Config
from dunnage.model.nodes import Node
from dunnage.model.situation import Situation
from dunnage.model.supply import ClassSupply, Shortage, Stock, Supply
from dunnage.planning.buffers import with_placeholders

_LARGE_FROM_PODS = 2000
_LARGE_FROM_TIME = timedelta(seconds=5)


def fingerprint(state: PassState, nodes: Mapping[str, Node]) -> str:
    """Returns a digest of what is cheap to read. While it holds, running pods need no listing."""
    return digest_of(state, nodes, state.reader.pending_uids(), state.reader.pod_count())


def digest_of(
    state: PassState, nodes: Mapping[str, Node], pending_uids: Iterable[str], pod_count: int | None
) -> str:
    """Returns the fingerprint of readings that have been made already."""
    facts = (
        sorted(pending_uids),
        state.now if pod_count is None else pod_count,
        [(claim.id, claim.state, claim.notice) for claim in state.ledger.claims.values()],
        [(name, n.ready, n.protected, n.cordoned, n.taints) for name, n in sorted(nodes.items())],
        (state.switches.revision, state.switches.pauses.stops_launches(EVERY_POOL)),
        state.instances is None,
        [buffer.is_on(state.now) for buffer in state.config.buffers],
    )
    return _digest(facts)


def is_large(pod_count: int | None, pending: int, reading_took: timedelta) -> bool:
    """Whether reading all the pods takes too long to be done before each launch."""
    return (pod_count or 0) - pending > _LARGE_FROM_PODS or reading_took > _LARGE_FROM_TIME


def note_pod_changes(state: PassState, cluster: Cluster) -> None:
    """Stores when each node's pods last changed, which is when `consolidateAfter` counts from."""
    note_demand(state, cluster)
    for claim in state.ledger.having(State.READY):
        if node := state.node_of(claim):
            pods = cluster.pods_on(node.name)
            digest = _digest(sorted(pod.uid for pod in pods if not pod.belongs_to_node))
            if digest != claim.pods_digest:
                state.runtime.check_time()
                changed = replace(claim, pods_digest=digest, quiet_since=state.now)
                try:
                    state.ledger.save(changed)
                except ConflictError:
                    # Quick passes write rows during a review. The next plan stores the change.
                    state.ledger.claims[claim.id] = changed


def waiting_workloads(config: Config, claims: Iterable[Claim], cluster: Cluster) -> set[str]:
    """Returns the workloads that may need a node: pending, leaving a node, a buffer's or static."""
    leaving = (claim.node for claim in claims if claim.node and claim.state in LEAVING)
    pods = [*cluster.pending, *(pod for name in leaving for pod in cluster.pods_on(name))]
    pods += (resolved.pod for resolved in cluster.buffers if resolved.pod)
    static = (name for name, pool in config.pools.items() if pool.replicas)
    return {*map(workload_of, pods), *map(static_workload, static)}


class SituationReader:
    """Builds the `Situation` for each plan of one pass, from one reading of the cluster."""

    def __init__(self, state: PassState, cluster: Cluster) -> None:
        self._state = state
        cluster = state.reader.with_buffers(cluster, state.config.buffers)
        # A quick pass does not know how full most nodes are, and leaves the buffers to reviews.
        self._cluster = cluster if state.is_quick else with_placeholders(cluster, state.now)
        self._discovered: dict[str, ClassSupply] = {}
        self._set_aside: dict[Stock, Shortage] = {}
        self._at_risk = offerings_at_risk(state.runtime.table, state.now)
        self._demand = {} if state.is_quick else read_levels(state.runtime.table)
        self.failures: dict[str, str] = {}  # classes that could not be looked up, and why
        names = sorted({pool.node_class for pool in state.config.pools.values()})
        self._classes = [state.config.classes[name] for name in names]
        if kept := state.recent and state.recent.supplies(self._classes, state.now):
            self._discovered = kept
        else:
            self.discover()

    def discover(self) -> None:
        """Looks up the subnets, images, security groups and reservations of each class in use."""
        state, runtime = self._state, self._state.runtime
        ec2, ssm = runtime.client("ec2"), runtime.client("ssm")
        discovery = Discovery(ec2, ssm, runtime.cluster, state.now)
        discovery.look_up(self._classes, runtime.workers, runtime.check_time)
        self._discovered, self.failures = {}, {}
        for node_class in self._classes:
            try:
                self._discovered[node_class.name] = discovery.supply(node_class)
            except AwsError as error:
                self.failures[node_class.name] = str(error)
        if state.recent:
            state.recent.keep_supplies(self._classes, self._discovered, state.now)

    def set_aside(self, stock: Stock, code: str) -> None:
        """Treats offerings as out of stock for this pass.

        It is not stored, or one pod that cannot be served would shut out the next.
        """
        self._set_aside[stock] = Shortage(code, self._state.now + FIRST_SHORTAGE)

    def situation(self) -> Situation:
        """Returns the situation with the ledger as it stands now."""
        state = self._state
        # A probe of `dunnage doctor` takes no pods and is no replica. Its slot counts in `used`.
        claims = tuple(claim for claim in state.ledger.claims.values() if not claim.is_probe)
        return Situation(
            now=state.now,
            cluster=self._cluster,
            config=state.config,
            catalog=state.runtime.catalog,
            supply=self._supply(),
            claims=claims,
            # The two agree, unless someone has edited the table.
            used=largest((state.ledger.used, summed(claim.charges for claim in claims))),
            pauses=state.switches.pauses,
            usable_since=state.usable_since,
            demand=self._demand,
        )

    def _supply(self) -> Supply:
        state, now = self._state, self._state.now
        blocked, failing = dict(self.failures), set()
        for name, node_class in state.config.classes.items():
            breaker = state.learned.breaker(name, node_class.digest)
            if now < breaker.open_until:
                until = f"{breaker.open_until:%H:%M} UTC"
                blocked[name] = f"its breaker is open until {until}: {breaker.why}"
            elif is_on_trial(state, name, node_class.digest):
                blocked[name] = f"one node is on trial after this: {breaker.why}"
            if breaker.is_failing(now):
                failing.add(name)
        claims = state.ledger.claims.values()
        has_backoffs = bool(state.feedback.backoffs)
        waiting = waiting_workloads(state.config, claims, self._cluster) if has_backoffs else ()
        stored = state.learned.supply(state.status, claims, waiting)
        return replace(
            stored,
            classes={name: self._without_shared_addresses(name) for name in self._discovered},
            blocked=blocked,
            failing=frozenset(failing),
            shortages={**stored.shortages, **self._set_aside},
            at_risk=self._at_risk,
        )

    def _without_shared_addresses(self, node_class: str) -> ClassSupply:
        """Returns a class's supply, less the Elastic IPs that nodes of other classes hold."""
        supply = self._discovered[node_class]
        if supply.addresses is None:
            return supply
        claims = self._state.ledger.claims.values()
        taken = {claim.address for claim in claims if claim.node_class != node_class}
        free = tuple(address for address in supply.addresses if address not in taken)
        return replace(supply, addresses=free)


def _digest(facts: object) -> str:
    return sha256(repr(facts).encode()).hexdigest()[:16]
