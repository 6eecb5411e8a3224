"""Deployments with disruption budgets go up, down and to zero, under kube-controller-manager."""

import pytest

from dunnage.model.labels import CAPACITY_TYPE, INSTANCE_PREFIX
from dunnage_sandbox import manifests as m
from dunnage_sandbox.gates import KUBERNETES
from tests.control_plane.rig.kubelets import is_serving

pytestmark = pytest.mark.control_plane

SMALL_NODES = {f"{INSTANCE_PREFIX}cpu": ["2", "4", "8"], CAPACITY_TYPE: ["on-demand"]}
APPS = "/apis/apps/v1/namespaces/default"
MIN_AVAILABLE = 3


class Shop:
    """Keeps its own count of the pods that serve, after each call that could take one down."""

    def __init__(self, stack):
        self.stack = stack
        self.replicas = {"web": 0, "api": 0}
        self.evictions = 0
        self.violations = []
        stack.is_caught_up = self.is_caught_up
        stack.lambdas.gates.append(self.watch)
        stack.api.create(
            [
                m.daemon_set("agent", tolerations=[{"operator": "Exists"}]),
                m.deployment("web", 0, cpu="900m"),
                m.deployment("api", 0, cpu="400m", memory="2Gi"),
                m.pod_budget("web", maxUnavailable=1),
                m.pod_budget("api", minAvailable=MIN_AVAILABLE),
            ]
        )

    def scale(self, **replicas):
        self.replicas = replicas
        for app, count in replicas.items():
            self.stack.api.send("PATCH", f"{APPS}/deployments/{app}", {"spec": {"replicas": count}})

    def pods(self, app):
        return self.stack.api.get(f"/api/v1/pods?labelSelector=app%3D{app}")["items"]

    def serving(self):
        up = self.stack.kubelets.running()
        return {
            app: sum(is_serving(pod) and pod["spec"]["nodeName"] in up for pod in self.pods(app))
            for app in self.replicas
        }

    def is_whole(self):
        return self.serving() == self.replicas

    def is_caught_up(self):
        for budget in self.stack.api.items("/apis/policy/v1/poddisruptionbudgets"):
            app = budget["metadata"]["name"]
            staying = [pod for pod in self.pods(app) if "deletionTimestamp" not in pod["metadata"]]
            counts = len(staying), budget["status"]["currentHealthy"]
            if counts != (self.replicas[app], sum(map(is_serving, staying))):
                return False
        return True

    def watch(self, call, send):
        is_write = call.service == KUBERNETES and call.operation in ("POST", "DELETE")
        if not is_write and call.operation != "terminate_instances":
            return send()
        before = self.serving()
        reply = send()
        self.evictions += call.arguments.get("path", "").endswith("/eviction")
        least = {"web": self.replicas["web"] - 1, "api": MIN_AVAILABLE}
        for app, after in self.serving().items():
            if after < min(before[app], least[app]):
                self.violations.append(f"{call.operation} left {after} of {app}: {call.arguments}")
        return reply


def test_nodes_follow_deployments_to_zero_within_their_budgets(plane, stack):
    ec2 = stack.account.ec2

    def hourly_cost():
        return sum(machine.price for machine in ec2.live())

    def configure(allowed):
        disruption = {"consolidateAfter": "30s", "budgets": [{"nodes": "100%"}]}
        pool = m.node_pool(allowed=allowed, disruption=disruption)
        stack.lambdas.configure([pool, m.node_class()])

    configure(SMALL_NODES)
    with plane.controller_manager():
        shop = Shop(stack)
        shop.scale(web=36, api=16)
        stack.run_until(shop.is_whole, minutes=10)
        at_peak = hourly_cost()

        shop.scale(web=6, api=4)
        stack.run_until(lambda: shop.is_whole() and hourly_cost() < at_peak / 3, minutes=60)

        # A changed pool drifts every node, so each pod must move, whatever consolidation has left.
        old = ec2.live()
        configure(SMALL_NODES | {"edition": ["2"]})
        stack.run_until(lambda: shop.is_whole() and not set(old) & set(ec2.live()), minutes=60)
        assert shop.evictions >= 10

        shop.scale(web=0, api=0)
        stack.run_until(lambda: not ec2.live() and not stack.api.items("/api/v1/nodes"), minutes=30)
    assert shop.violations == []
