"""Cordons nodes around guided placement's holds, and checks from the Nodes how each hold ends."""

from functools import partial

from dunnage_sandbox.cluster import reading
from tests.controllers.guidance.stages import KEY, marks_on

# A cordon of Dunnage's lasts 4 minutes at most and its taint 1, each until the next pass.
LONGEST_HOLD = 8 * 60
_CORDON_CHANCE = 0.1
_CORDON_LASTS = (20, 200)


class HoldChecker:
    """Plays an operator who cordons nodes, and checks that Dunnage lifts its own marks only.

    The operator cordons a node as it joins, or just after Dunnage has lifted its own cordon. The
    manual says that a cordon on top of Dunnage's cannot be seen.
    """

    def __init__(self, world, checker, random, *, has_operator):
        self.has_operator = has_operator
        self.cordons = 0
        self.holds = 0
        self._world = world
        self._checker = checker
        self._random = random
        self._cordoned = set()  # the nodes that someone else has cordoned, by name
        self._marked_since = {}
        world.cluster.store.listeners.append(self._notice)

    def check(self):
        """Reports a node that has kept a mark for too long, while Dunnage could have lifted it."""
        now, earlier = self._world.clock.elapsed, self._marked_since
        closed = () if self._world.outages.down else self.closed_nodes()
        self._marked_since = {name: earlier.get(name, now) for name in closed}
        for name, since in self._marked_since.items():
            if now - since > LONGEST_HOLD:
                self._checker.report("node left closed", f"{name} since {since:.0f} s")

    def closed_nodes(self):
        """Returns the names of the Nodes that carry a mark of Dunnage's and whose instance runs."""
        running = {machine.name for machine in self._world.ec2.live()}
        return [
            name
            for name, node in self._world.cluster.store["nodes"].items()
            if name in running
            and marks_on(node) - ({"cordon"} if name in self._cordoned else set())
        ]

    def _notice(self, change):
        if change.resource != "nodes":
            return
        name = (change.new or change.old)["metadata"]["name"]
        was, is_now = (bool(node and node["spec"].get("unschedulable")) for node in change[1:])
        if change.new is None:
            self._cordoned.discard(name)
        elif change.old is None and is_now:
            self._cordoned.add(name)
        elif was and not is_now and name in self._cordoned:
            self._checker.report("cordon lifted", f"someone else had cordoned {name}")
        elif change.old is None or (was and not is_now):
            self.holds += any(taint["key"] == KEY for taint in reading.taints_of(change.new))
            if self.has_operator and self._random.random() < _CORDON_CHANCE:
                delay = self._random.uniform(0, 1)
                self._world.clock.after(delay, partial(self._cordon, name))

    def _cordon(self, name):
        node = self._world.cluster.store["nodes"].get(name)
        if node is None or node["spec"].get("unschedulable"):
            return
        self.cordons += 1
        self._cordoned.add(name)
        self._checker.replaceable.add(reading.instance_of(node))
        self._checker.churn.restart()
        self._world.cluster.store.patch(node, {"spec": {"unschedulable": True}})
        self._world.clock.after(self._random.uniform(*_CORDON_LASTS), partial(self._uncordon, name))

    def _uncordon(self, name):
        if name in self._cordoned:
            self._cordoned.remove(name)
            node = self._world.cluster.store["nodes"][name]
            has_operator, self.has_operator = self.has_operator, False
            self._world.cluster.store.patch(node, {"spec": {"unschedulable": None}})
            self.has_operator = has_operator
