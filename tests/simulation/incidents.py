"""Applies the one-off things that users and AWS do to a cluster while Dunnage is at work."""

from dataclasses import replace

from dunnage.controllers.interruption import give_notice
from dunnage.ledger.control import Control
from dunnage.ledger.nodes import Nodes
from dunnage.model.claims import Notice
from dunnage.model.configuration import Pauses
from dunnage_sandbox.cluster import reading
from dunnage_sandbox.cluster.store import key_of
from tests.simulation import caps
from tests.simulation.invariants import PROTECTION
from tests.simulation.scenario import ZONES, draw_limits

_EXPIRES_AFTER = 8 * 60


class Incidents:
    """Configures the cluster, starts its workloads, and has a method for each kind of incident."""

    def __init__(self, world, scenario, checker, faults, random):
        self._world = world
        self._scenario = scenario
        self._checker = checker
        self._faults = faults
        self._random = random
        self._limits = scenario.with_surge(scenario.limits)
        self._revision = 0
        self._protected = []
        self._paused_until = 0
        self.ended_by_others = set()  # instances that a user terminated or EC2 took back
        world.ec2.listeners.append(self._notice)

    @property
    def limits(self):
        return caps.written(self._limits, self._scenario.addresses)

    @property
    def is_paused(self):
        return self._world.clock.elapsed < self._paused_until

    def configure(self):
        self._world.configure(list(self._scenario.documents(self._limits, self._revision)))
        self._checker.note_apply(self.limits)

    def start(self, workload):
        self._world.cluster.apply(*workload.manifests())
        self._checker.churn.restart()

    def cause(self, kind):
        self._checker.churn.restart()
        getattr(self, f"_{kind.replace(' ', '_')}")()

    def stop(self):
        """Undoes what would keep the cluster from converging."""
        if self._scenario.expire_after != "Never":
            # Nodes that last minutes would keep the cluster from ever being still.
            self._scenario = replace(self._scenario, expire_after="Never")
            self.configure()
        market = self._world.account.market
        if market.stock or self._protected:
            self._checker.churn.restart()
        market.stock.clear()
        for pod in self._protected:
            self._world.cluster.store.patch(pod, {"metadata": {"annotations": {PROTECTION: None}}})

    def _notice(self, machine):
        if machine.state == "pending" and self._scenario.expire_after != "Never":
            self._world.clock.after(_EXPIRES_AFTER, lambda: self._expire(machine))

    def _expire(self, machine):
        self._checker.replaceable.add(machine.id)
        self._checker.churn.restart()

    def _scale(self):
        deployments = self._world.cluster.store["deployments"]
        if keys := [key for key in deployments if not key.endswith("-db")]:
            key, replicas = self._random.choice(keys), self._random.randint(0, 6)
            self._world.cluster.scale(key, replicas)

    def _change_caps(self):
        pools = list(self._scenario.capacity_types)
        self._limits = self._scenario.with_surge(draw_limits(self._random, pools))
        self.configure()

    def _drift(self):
        self._revision += 1
        self._checker.drifted_at = self._world.clock.elapsed
        self.configure()

    def _capacity_shortage(self):
        """Has EC2 fill the next launches in part, or not at all."""
        zone = self._random.choice((*ZONES, "*"))
        self._world.account.market.limit(self._random.randint(0, 2), zone=zone)

    def _concurrent_passes(self):
        """Starts invocations that race for the lease."""
        for _ in range(3):
            self._world.lambdas.invoke("reconciler")

    def _lambda_outage(self):
        self._faults.begin_outage()
        for invocation in self._world.lambdas.invocations:
            invocation.task.kill()

    def _pause(self):
        control, everywhere = Control(self._world.table), frozenset("*")
        control.set_pauses(
            self._random.choice((Pauses(launches=everywhere), Pauses(removals=everywhere)))
        )
        seconds = self._random.uniform(30, 300)
        self._paused_until = self._world.clock.elapsed + seconds
        self._world.clock.after(seconds, lambda: control.set_pauses(Pauses()))

    def _drain(self):
        nodes, now = Nodes(self._world.table), self._world.clock.now()
        self._pick_instance(
            lambda instance_id: give_notice(nodes, instance_id, Notice.OPERATOR, now)
        )

    def _protect(self):
        """Annotates pods do-not-disrupt, except on tainted nodes, which may be draining."""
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
        self._pick_instance(self._world.ec2.stop)

    def _terminate(self):
        self.ended_by_others.add(self._pick_instance(self._world.ec2.end))

    def _reclaim(self):
        self.ended_by_others.add(self._pick_instance(self._world.reclaim))

    def _rebalance(self):
        self._pick_instance(self._world.recommend_rebalance)

    def _retire(self):
        self._pick_instance(self._world.schedule_retirement)

    def _silent_kubelet(self):
        """Silences one node at most: Dunnage takes several for an outage, and removes none."""

        def fall_silent(instance_id):
            name = self._world.ec2.machines[instance_id].name
            if name in self._world.cluster.store["nodes"] and not self._checker.silenced:
                self._checker.silenced.add(instance_id)
                self._world.kubelets.set_ready(name, False)

        self._pick_instance(fall_silent)

    def _pick_instance(self, action):
        """Applies the action to a live instance and returns its id, or None if there is none."""
        machines = self._world.ec2.live()
        if not machines:
            return None
        instance_id = self._random.choice(machines).id
        self._checker.replaceable.add(instance_id)
        action(instance_id)
        return instance_id
