"""What users and AWS do to a cluster while Dunnage is at work."""

from dataclasses import replace

from dunnage.controllers.interruption import give_notice
from dunnage.ledger.control import Control
from dunnage.ledger.nodes import Nodes
from dunnage.model.claims import Notice
from dunnage.model.configuration import Pauses
from dunnage_sandbox.cluster import reading
from dunnage_sandbox.cluster.store import key_of
from dunnage_sandbox.joining import Boot
from tests.simulation import caps
from tests.simulation.referee import PROTECTION
from tests.simulation.scenario import ZONES, draw_limits

_EXPIRES_AFTER = 8 * 60


class Mishaps:
    def __init__(self, world, scenario, referee, faults, random):
        self.is_calm = False
        self._world = world
        self._scenario = scenario
        self._referee = referee
        self._faults = faults
        self._random = random
        self._limits = scenario.limits
        self._revision = 0
        self._protected = []
        world.kubelets.boot = self._boot
        world.ec2.listeners.append(self._notice)

    @property
    def limits(self):
        return caps.written(self._limits, self._scenario.addresses)

    def configure(self):
        self._world.configure(list(self._scenario.documents(self._limits, self._revision)))
        self._referee.limits.set(self.limits)

    def start(self, workload):
        self._world.cluster.apply(*workload.manifests())
        if workload.pool == "solo":
            self._referee.demand.set(workload.replicas)

    def strike(self, kind):
        getattr(self, f"_{kind.replace(' ', '_')}")()

    def calm(self):
        self.is_calm = True
        if self._scenario.expire_after != "Never":
            # Nodes that last minutes would keep the cluster from ever being still.
            self._scenario = replace(self._scenario, expire_after="Never")
            self.configure()
        self._world.account.market.stock.clear()
        for pod in self._protected:
            self._world.cluster.store.patch(pod, {"metadata": {"annotations": {PROTECTION: None}}})

    def _boot(self, machine):
        if not self.is_calm and self._random.random() < self._scenario.weather.duds:
            self._referee.spent.add(machine.id)
            return Boot(joins_after=None)
        return Boot(joins_after=self._random.uniform(5, 60))

    def _notice(self, machine):
        if machine.state == "pending" and self._scenario.expire_after != "Never":
            self._world.clock.after(_EXPIRES_AFTER, lambda: self._referee.spent.add(machine.id))

    def _scale(self):
        deployments = self._world.cluster.store["deployments"]
        if keys := [key for key in deployments if not key.endswith("-db")]:
            key, replicas = self._random.choice(keys), self._random.randint(0, 6)
            self._world.cluster.scale(key, replicas)
            if "solo" in key:
                self._referee.demand.set(replicas)

    def _change_caps(self):
        self._limits = draw_limits(self._random, list(self._scenario.capacity_types))
        self.configure()

    def _drift(self):
        self._revision += 1
        self._referee.drifted_at = self._world.clock.elapsed
        self.configure()

    def _run_short(self):
        """The next launches are filled in part, or not at all."""
        zone = self._random.choice((*ZONES, "*"))
        self._world.account.market.limit(self._random.randint(0, 2), zone=zone)

    def _crowd(self):
        """Invocations that race for the lease."""
        for _ in range(3):
            self._world.lambdas.invoke("reconciler")

    def _outage(self):
        self._faults.begin_outage()
        for invocation in self._world.lambdas.invocations:
            invocation.task.kill()

    def _pause(self):
        control, everywhere = Control(self._world.table), frozenset("*")
        control.set_pauses(
            self._random.choice((Pauses(launches=everywhere), Pauses(removals=everywhere)))
        )
        self._world.clock.after(self._random.uniform(30, 300), lambda: control.set_pauses(Pauses()))

    def _drain(self):
        nodes, now = Nodes(self._world.table), self._world.clock.now()
        self._harm(lambda victim: give_notice(nodes, victim, Notice.OPERATOR, now))

    def _protect(self):
        """Once a node is tainted, an eviction may already be under way."""
        cluster = self._world.cluster
        pods = [
            pod
            for node in cluster.nodes
            if not reading.taints_of(node)
            for pod in cluster.lifecycle.pods_on(node["metadata"]["name"])
        ]
        for pod in self._random.sample(sorted(pods, key=key_of), min(2, len(pods))):
            cluster.store.patch(pod, {"metadata": {"annotations": {PROTECTION: "true"}}})
            self._protected.append(pod)

    def _stop(self):
        self._harm(self._world.ec2.stop)

    def _terminate(self):
        self._harm(self._world.ec2.end)

    def _reclaim(self):
        self._harm(self._world.reclaim)

    def _rebalance(self):
        self._harm(self._world.recommend_rebalance)

    def _retire(self):
        self._harm(self._world.schedule_retirement)

    def _silence(self):
        """One node at most: Dunnage takes several for an outage, and rightly removes none."""

        def fall_silent(instance_id):
            name = self._world.ec2.machines[instance_id].name
            if name in self._world.cluster.store["nodes"] and not self._referee.broken:
                self._referee.broken.add(instance_id)
                self._world.kubelets.set_ready(name, False)

        self._harm(fall_silent)

    def _harm(self, deed):
        if machines := self._world.ec2.live():
            victim = self._random.choice(machines).id
            self._referee.spent.add(victim)
            deed(victim)
