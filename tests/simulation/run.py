"""Runs one seed: faults first, then recovery until all is well. Nothing but the seed decides it."""

from collections import Counter
from functools import partial
from random import Random

from dunnage.aws.errors import AwsError
from dunnage.ledger.table import LedgerError
from dunnage_sandbox.account.account import Account
from dunnage_sandbox.cluster.store import key_of
from dunnage_sandbox.timeline import Timeline
from dunnage_sandbox.world import World
from tests.simulation.convergence import unconverged
from tests.simulation.faults import CallFaults, lease_for_each
from tests.simulation.holds import HoldChecker
from tests.simulation.incidents import Incidents
from tests.simulation.invariants import InvariantChecker
from tests.simulation.large_cluster import LargeCluster
from tests.simulation.persistent_faults import PersistentFaults
from tests.simulation.scenario import catalog
from tests.simulation.waiting import WaitChecker

TOKEN_KEPT_SECONDS = 600  # the least that Dunnage assumes of EC2
RECOVERY_SECONDS = 3 * 3600


class Run:
    """A world with one scenario's faults in it, and the checkers that watch it."""

    def __init__(self, scenario):
        self.scenario = scenario
        self.counts = Counter(fault.kind for fault in scenario.persistent_faults)
        self.log = []  # what happened to the cluster, with times
        clock, profile = Timeline(), scenario.profile
        self.world = world = World(clock, Account(clock, catalog()), watcher=scenario.has_watcher)
        self._random = random = Random(f"run {scenario.seed}")
        self.call_faults = CallFaults(clock, random, profile)
        self._checker = checker = InvariantChecker(world, counts_purchases=profile.has_lease)
        self._incidents = Incidents(world, scenario, checker, self.call_faults, random)
        self._persistent = PersistentFaults(world, scenario, checker, random, self._note)
        self._waiting = WaitChecker(
            world, scenario, self._incidents, self._persistent, checker.report
        )
        self._holds = HoldChecker(
            world, checker, Random(f"cordons {scenario.seed}"), has_operator=scenario.is_guided
        )
        if scenario.list_seconds:
            self.counts["large cluster"] += 1
            world.gates.append(LargeCluster(clock, scenario.list_seconds))
        if not profile.has_lease:
            # Each stalled invocation may then buy for the same pods, within the caps.
            checker.churn.is_on = False
            world.gates.append(lease_for_each)
        world.gates += [self.call_faults, checker]
        world.lambdas.delays = self.call_faults.delays
        world.lambdas.tolerate = self._tolerate
        world.ec2.lag = lambda _: random.uniform(profile.lag / 2, profile.lag)
        world.ec2.linger_seconds = random.choice((3600, 3600, 30))
        world.ec2.listeners.append(self._notice)
        for _ in range(scenario.addresses):
            world.account.addresses.add({"use": "nodes"})

    def inject_faults(self):
        """Runs only the time of incidents and call faults. Returns the first violation, if any."""
        scenario, clock = self.scenario, self.world.clock
        self._incidents.configure()
        for workload in scenario.workloads:
            clock.after(workload.starts_at, partial(self._incidents.start, workload))
        for at, kind in scenario.incidents:
            clock.after(at, partial(self._cause, kind))
        self._advance(scenario.fault_seconds)
        return self._checker.violation

    def play(self):
        """Runs the whole scenario. Returns the first violation, if any."""
        self.inject_faults()
        self.call_faults.has_stopped = True
        self._persistent.never_join_share = 0
        self._holds.has_operator = False
        self._incidents.stop()
        self._converge()
        if self.scenario.winds_down and not self._checker.violation:
            self._wind_down()
        self._count()
        for invocation in self.world.lambdas.invocations:
            invocation.task.kill()
        return self._checker.violation

    def _advance(self, seconds):
        self.world.run_until(lambda: self._checker.violation, within=seconds)

    def _converge(self):
        checker = self._checker
        # Until then a stalled invocation may still wake, or a late request arrive.
        while self.call_faults.is_pending() and not checker.violation:
            self._advance(30)
        if not checker.churn.is_on:
            checker.churn.is_on = True
            checker.churn.restart()
        while self._persistent.is_pending() and not checker.violation:
            self._check_for_a_minute()
        deadline = self.world.clock.elapsed + RECOVERY_SECONDS
        while not checker.violation:
            problem = next(unconverged(self.world, self._waiting, self._holds), None)
            if problem is None:
                return
            if self.world.clock.elapsed >= deadline:
                checker.report(*problem)
            self._check_for_a_minute()

    def _check_for_a_minute(self):
        self._waiting.check()
        self._holds.check()
        self._advance(60)

    def _wind_down(self):
        cluster = self.world.cluster
        self._note("every workload is deleted")
        self._checker.churn.restart()
        for resource in ("deployments", "jobs"):
            for workload in list(cluster.store[resource].values()):
                cluster.delete(workload["kind"], key_of(workload))
        self._converge()

    def _cause(self, kind):
        self.counts[kind] += 1
        self._note(kind)
        self._incidents.cause(kind)

    def _notice(self, machine):
        about = f"{machine.instance_type}, {machine.zone}, {machine.capacity_type}"
        self._note(f"{machine.id} ({about}) is {machine.state}")
        if machine.state == "pending":
            token = self.world.account.fleet.requests[-1]["ClientToken"]
            self.world.clock.after(TOKEN_KEPT_SECONDS, lambda: self._forget(token))

    def _forget(self, token):
        if self.world.account.fleet.tokens.pop(token, None):
            is_needed = any(row["token"] == token for row in self.world.table.rows("launch"))
            self.counts["token forgotten while its launch was open"] += is_needed

    def _tolerate(self, error):
        """Accepts a handler's error, and reports it unless it comes from a failed call."""
        if not isinstance(error, AwsError | LedgerError):
            self._checker.report("crash", repr(error))
        return True

    def _note(self, text):
        self.log.append((self.world.clock.elapsed, text))

    def _count(self):
        world = self.world
        self.counts += self.call_faults.injected
        self.counts["holds"], self.counts["cordons"] = self._holds.holds, self._holds.cordons
        self.counts["instances"] = len(world.ec2.machines)
        self.counts["evictions"] = len(world.cluster.evictions)
        self.counts["invocations"] = len(world.lambdas.invocations)
        self.counts["minutes"] = int(world.clock.elapsed / 60)
