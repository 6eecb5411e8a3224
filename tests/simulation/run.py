"""One seed: a storm of faults, then calm until all is well. Nothing but the seed decides it."""

from collections import Counter
from functools import partial
from random import Random

from dunnage.aws.errors import AwsError
from dunnage.ledger.table import LedgerError
from dunnage_sandbox.account.account import Account
from dunnage_sandbox.cluster.store import key_of
from dunnage_sandbox.timeline import Timeline
from dunnage_sandbox.world import World
from tests.simulation.aftermath import loose_ends
from tests.simulation.faults import Faults, lease_for_each
from tests.simulation.mishaps import Mishaps
from tests.simulation.referee import Referee
from tests.simulation.scenario import STORM_SECONDS, catalog

TOKEN_KEPT_SECONDS = 600  # the least that Dunnage assumes of EC2
CALM_SECONDS = 3 * 3600


class Run:
    def __init__(self, scenario):
        self.scenario = scenario
        self.tally = Counter()
        self.story = []  # what befell the cluster, with times
        clock, weather = Timeline(), scenario.weather
        self.world = world = World(clock, Account(clock, catalog()), watcher=scenario.has_watcher)
        self._random = Random(f"run {scenario.seed}")
        self.faults = Faults(clock, self._random, weather)
        self._referee = Referee(world, counts_purchases=weather.has_lease)
        self._mishaps = Mishaps(world, scenario, self._referee, self.faults, self._random)
        if not weather.has_lease:
            world.gates.append(lease_for_each)
        world.gates += [self.faults, self._referee]
        world.lambdas.delays = self.faults.delays
        world.lambdas.tolerate = self._tolerate
        world.ec2.lag = lambda _: self._random.uniform(weather.lag / 2, weather.lag)
        world.ec2.linger_seconds = self._random.choice((3600, 3600, 30))
        world.ec2.listeners.append(self._notice)
        for _ in range(scenario.addresses):
            world.account.addresses.add({"use": "nodes"})

    def storm(self):
        """The first part alone. Returns the first violation, if there is one."""
        scenario, clock = self.scenario, self.world.clock
        self._mishaps.configure()
        for workload in scenario.workloads:
            clock.after(workload.starts_at, partial(self._mishaps.start, workload))
        for at, kind in scenario.mishaps:
            clock.after(at, partial(self._strike, kind))
        self._go_on(STORM_SECONDS)
        return self._referee.violation

    def play(self):
        """Returns the first violation, if there is one."""
        self.storm()
        self.faults.is_calm = True
        self._mishaps.calm()
        self._settle()
        if self.scenario.winds_down and not self._referee.violation:
            self._wind_down()
        self._count()
        for invocation in self.world.lambdas.invocations:
            invocation.task.kill()
        return self._referee.violation

    def _go_on(self, seconds):
        self.world.run_until(lambda: self._referee.violation, within=seconds)

    def _settle(self):
        # Until then a stalled invocation may still wake, or a late request arrive.
        while self.faults.is_pending() and not self._referee.violation:
            self._go_on(30)
        end = self.world.clock.elapsed + CALM_SECONDS
        while not self._referee.violation:
            left = next(loose_ends(self.world, self.scenario, self._mishaps.limits), None)
            if left is None:
                return
            if self.world.clock.elapsed >= end:
                self._referee.blow(*left)
            self._go_on(60)

    def _wind_down(self):
        cluster = self.world.cluster
        self._tell("every workload is deleted")
        for resource in ("deployments", "jobs"):
            for workload in list(cluster.store[resource].values()):
                cluster.delete(workload["kind"], key_of(workload))
        self._settle()

    def _strike(self, kind):
        self.tally[kind] += 1
        self._tell(kind)
        self._mishaps.strike(kind)

    def _notice(self, machine):
        self._tell(f"{machine.id} ({machine.instance_type}, {machine.zone}) is {machine.state}")
        if machine.state == "pending":
            token = self.world.account.fleet.requests[-1]["ClientToken"]
            self.world.clock.after(TOKEN_KEPT_SECONDS, lambda: self._forget(token))

    def _forget(self, token):
        if self.world.account.fleet.tokens.pop(token, None):
            is_needed = any(row["token"] == token for row in self.world.table.rows("launch"))
            self.tally["token forgotten while its launch was open"] += is_needed

    def _tolerate(self, error):
        """A handler may fail of a call that was made to fail, and of nothing else."""
        if not isinstance(error, AwsError | LedgerError):
            self._referee.blow("crash", repr(error))
        return True

    def _tell(self, text):
        self.story.append((self.world.clock.elapsed, text))

    def _count(self):
        world = self.world
        self.tally += self.faults.injected
        self.tally["instances"] = len(world.ec2.machines)
        self.tally["evictions"] = len(world.cluster.evictions)
        self.tally["invocations"] = len(world.lambdas.invocations)
        self.tally["minutes"] = int(world.clock.elapsed / 60)
