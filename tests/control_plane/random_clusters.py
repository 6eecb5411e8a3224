"""Seeded clusters, as manifests: pools, nodes, running pods, and pending pods with random rules."""

from copy import deepcopy
from datetime import datetime
from random import Random

from dunnage.model.labels import ARCH, CAPACITY_TYPE, HOSTNAME, INSTANCE_PREFIX, POOL, ZONE
from dunnage.model.resources import NVIDIA_GPU, STORAGE
from dunnage_sandbox import manifests as m
from tests.control_plane.random_volumes import (
    DELETED_AT,
    ZONES,
    RandomVolumes,
    attachment_limit,
    thing,
)
from tests.control_plane.rig.pinning import is_meant_for
from tests.control_plane.rig.scheduling import NOT_READY

NAMESPACES = {"shop": {"tier": "front"}, "batch": {"tier": "back"}}
NOW = datetime.fromisoformat(DELETED_AT)
# Each launch of a pool that has one of these requirements must choose the label's value.
OPEN_LABELS = [
    {"key": "team", "operator": "Exists"},
    {"key": "team", "operator": "NotIn", "values": ["red"]},
    {"key": "shard", "operator": "Gt", "values": ["2"]},
]

_VALUES = {
    ZONE: ZONES,
    ARCH: ["amd64", "arm64"],
    CAPACITY_TYPE: ["on-demand", "spot"],
    f"{INSTANCE_PREFIX}category": ["c", "m", "r"],
    "rack": ["r1", "r2", "r3"],
}
_TOPOLOGIES = [ZONE, ZONE, ZONE, HOSTNAME, HOSTNAME, CAPACITY_TYPE, "rack"]
_TAINT = {"key": "dedicated", "value": "batch", "effect": "NoSchedule"}
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def random_cluster(seed):
    """The configuration, and the cluster's objects in an order in which they can be created."""
    return _Dice(seed).cluster()


def _name(manifest):
    return manifest["metadata"]["name"]


class _Dice(Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.placement = "Guided" if seed % 2 else "Scheduler"

    def cluster(self):
        self.apps = [f"app-{number}" for number in range(self.randint(3, 6))]
        self.homes = {app: self.choice(["shop", "shop", "batch"]) for app in self.apps}
        self.open_labels = self.sample(OPEN_LABELS, self.chance(0.5))
        nodes = [self.node(f"old-{number}") for number in range(self.choice([0, 0, 2, 3, 5]))]
        running = [pod for node in nodes for pod in self.residents(_name(node))]
        volumes, pending = RandomVolumes(self, list(map(_name, nodes))), []
        for app in self.apps:
            replicas = list(self.replicas(app))
            volumes.add_to([p for p in running if p["metadata"]["labels"]["app"] == app], replicas)
            pending += replicas
        self.shuffle(pending)
        limits = [attachment_limit(_name(node), self.randint(1, 2)) for node in nodes]
        daemon_sets = list(self.daemon_sets())
        daemons = [pod for owner in daemon_sets for pod in self.daemon_pods(owner, nodes)]
        objects = [*nodes, *limits, *daemon_sets, *volumes.objects, *running, *daemons, *pending]
        return [*self.pools(), m.node_class(), m.settings(placement=self.placement)], objects

    def chance(self, share):
        return self.random() < share

    def some(self, values):
        return sorted(self.sample(values, self.randint(1, len(values))))

    def pools(self):
        yield self.pool("main", _VALUES | {ZONE: ZONES[1:] if self.chance(0.2) else ZONES})
        if self.chance(0.5):
            allowed = {key: self.some(values) for key, values in _VALUES.items()}
            if self.chance(0.5):
                del allowed["rack"]
            yield self.pool("other", allowed, taints=[_TAINT] * self.chance(0.5))
        if self.chance(0.85):
            gpus = _VALUES | {f"{INSTANCE_PREFIX}category": ["g"]}
            yield self.pool("gpu", gpus, taints=[{"key": NVIDIA_GPU, "effect": "NoSchedule"}])

    def pool(self, name, allowed, **node):
        spec = {"weight": self.randint(1, 3)}
        if self.chance(0.12):
            spec["limits"] = {"nodes": str(self.randint(2, 6))}
        if self.chance(0.4):
            allowed = allowed | {f"{INSTANCE_PREFIX}cpu": ["2", "4", "8"]}
        pool = m.node_pool(name, allowed=allowed, node=node, **spec)
        if name == "main" or self.chance(0.5):
            pool["spec"]["template"]["spec"]["requirements"] += self.open_labels
        return pool

    def node(self, name):
        cores = self.choice([2, 4, 8])
        room = {"cpu": str(cores), "memory": f"{cores * 3}Gi", STORAGE: "17Gi", "pods": "8"}
        ready = {"type": "Ready", "status": "True"}
        spec = {"taints": [_TAINT] * self.chance(0.15), "unschedulable": self.chance(0.1)}
        status = {"capacity": room, "allocatable": room, "conditions": [ready]}
        node = thing("v1", "Node", name, spec=spec, status=status)
        drawn = {key: self.choice(values) for key, values in _VALUES.items()}
        if self.chance(0.3):
            del drawn["rack"]
        if self.chance(0.3):
            drawn |= {"team": self.choice(["red", "blue"]), "shard": self.choice(["1", "5"])}
        node["metadata"]["labels"] = drawn | {HOSTNAME: name}
        state = self.choices(["settled", "starting", "draining", "deleted"], [12, 3, 3, 1])[0]
        if state in ("starting", "draining"):
            node["metadata"]["labels"][POOL] = "main"
        if state in ("draining", "deleted"):
            node["metadata"]["deletionTimestamp"] = DELETED_AT
        if state == "starting":
            node["metadata"]["creationTimestamp"] = NOW.isoformat()
            spec["taints"].append({"key": NOT_READY, "effect": "NoSchedule"})
        return node

    def daemon_sets(self):
        for number in range(self.randint(0, 3)):
            name, spec = (
                f"agent-{number}",
                {"tolerations": [{"operator": "Exists"}] * self.chance(0.6)},
            )
            if is_selective := self.chance(0.5):
                spec["nodeSelector"] = self.node_selector()
            if is_selective and self.chance(0.25):
                apart = {"matchLabels": {"app": self.choice(self.apps)}}
                term = {"topologyKey": HOSTNAME, "labelSelector": apart}
                spec["affinity"] = {"podAntiAffinity": {_REQUIRED: [term]}}
            daemon = m.daemon_set(name, cpu=self.choice(["50m", "300m", "600m"]), **spec)
            daemon["metadata"]["namespace"] = "shop"
            if is_selective and number == 0 and self.chance(0.4):
                self.host_port(name, daemon["spec"]["template"]["spec"])
            yield daemon

    def daemon_pods(self, daemon_set, nodes):
        """Its pod for each node that it is meant for. Half of them have not been bound yet."""
        template = daemon_set["spec"]["template"]
        owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": _name(daemon_set)}
        for node in nodes:
            if not is_meant_for(daemon_set, node):
                continue
            spec = deepcopy(template["spec"])
            here = {"key": "metadata.name", "operator": "In", "values": [_name(node)]}
            required = {_REQUIRED: {"nodeSelectorTerms": [{"matchFields": [here]}]}}
            spec.setdefault("affinity", {})["nodeAffinity"] = required
            if self.chance(0.5):
                spec["nodeName"] = _name(node)
            pod = thing("v1", "Pod", f"{_name(daemon_set)}-{_name(node)}", "shop", spec=spec)
            pod["metadata"] |= {
                "labels": template["metadata"]["labels"],
                "ownerReferences": [owner | {"uid": owner["name"], "controller": True}],
            }
            yield pod

    def residents(self, node):
        for number in range(self.randint(0, 3)):
            app = self.choice(self.apps)
            spec = m.template(app, cpu="250m", memory="256Mi", nodeName=node)["spec"]
            if self.chance(0.2):
                spec["affinity"] = {"podAntiAffinity": {_REQUIRED: [self.pod_term(app)]}}
            if self.chance(0.2):
                self.host_port(app, spec)
            pod = self.pod(f"{node}-{number}", app, spec, self.choice(["v1", "v2"]))
            if self.chance(0.25):
                pod["metadata"]["deletionTimestamp"] = DELETED_AT
            yield pod

    def pod(self, name, app, spec, revision):
        pod = thing("v1", "Pod", name, self.homes[app], spec=deepcopy(spec))
        pod["metadata"]["labels"] = {"app": app, "revision": revision}
        return pod

    def replicas(self, app):
        cpu, memory = self.choice(["100m", "500m", "900m", "1900m"]), self.choice([200, 900, 3400])
        spec = m.template(app, cpu=cpu, memory=f"{memory}Mi")["spec"]
        spec |= {"affinity": {}, "tolerations": []}
        for share, rule in (
            (0.3, self.more_requests),
            (0.3, self.node_rule),
            (0.3 * len(self.open_labels), self.open_label_rule),
            (0.3, self.toleration),
            (0.45, self.spread),
            (0.15, self.pod_affinity),
            (0.2, self.pod_anti_affinity),
            (0.2, self.preference),
            (0.15, self.host_port),
        ):
            if self.chance(share):
                rule(app, spec)
        for number in range(self.randint(1, 7)):
            pod = self.pod(f"{app}-{number}", app, spec, "v2")
            if number and self.chance(0.03):
                pod["metadata"]["deletionTimestamp"] = DELETED_AT
            yield pod

    def more_requests(self, app, spec):
        resources = spec["containers"][0]["resources"]
        helper = {"name": "helper", "image": app, "resources": {"requests": {"cpu": "1200m"}}}
        match self.randrange(4):
            case 0:
                resources["requests"][STORAGE] = self.choice(["8Gi", "60Gi"])
            case 1:
                resources["limits"] = {NVIDIA_GPU: "1"}
                spec["tolerations"].append({"key": NVIDIA_GPU, "operator": "Exists"})
            case 2:
                spec["initContainers"] = [helper]
            case 3:
                spec["initContainers"] = [helper | {"restartPolicy": "Always"}]

    def node_selector(self):
        key = self.choice(list(_VALUES))
        return {key: self.choice(_VALUES[key])}

    def node_term(self):
        key = self.choice(list(_VALUES))
        expression = self.choice(
            [
                {"key": key, "operator": "In", "values": self.some(_VALUES[key])},
                {"key": key, "operator": "NotIn", "values": [self.choice(_VALUES[key])]},
                {"key": "rack", "operator": self.choice(["Exists", "DoesNotExist"])},
                {"key": f"{INSTANCE_PREFIX}generation", "operator": "Gt", "values": ["6"]},
            ]
        )
        return {"matchExpressions": [expression]}

    def node_rule(self, _, spec):
        if self.chance(0.4):
            spec["nodeSelector"] = self.node_selector()
        else:
            terms = [self.node_term() for _ in range(self.randint(1, 2))]
            terms += [{}] * self.chance(0.25)
            spec["affinity"]["nodeAffinity"] = {_REQUIRED: {"nodeSelectorTerms": terms}}

    def open_label_rule(self, _, spec):
        (key,) = (requirement["key"] for requirement in self.open_labels)
        values = ["blue", "blue", "green", "red"] if key == "team" else ["1", "3", "5", "8"]
        expression = self.choice(
            [
                {"operator": "In", "values": self.some(sorted(set(values)))},
                {"operator": "NotIn", "values": [self.choice(values)]},
                {"operator": "Gt", "values": ["4"]} if key == "shard" else {"operator": "Exists"},
            ]
        )
        terms = [{"matchExpressions": [{"key": key, **expression}]}]
        spec["affinity"]["nodeAffinity"] = {_REQUIRED: {"nodeSelectorTerms": terms}}

    def toleration(self, _, spec):
        spec["tolerations"].append(_TAINT)

    def selector(self, app):
        """Mostly of the pod's own kind. Some are missing or empty, and some select daemons too."""
        apps = self.choice([[app], [app], [app], [self.choice(self.apps)], self.some(self.apps)])
        if self.chance(0.12):
            return self.choice([{}, {"labelSelector": {}}])
        apps = apps + ["agent-0"] * self.chance(0.1)
        expression = {"key": "app", "operator": "In", "values": apps}
        return {"labelSelector": {"matchExpressions": [expression]}}

    def topologies(self):
        return _TOPOLOGIES + [requirement["key"] for requirement in self.open_labels]

    def spread(self, app, spec):
        keys = sorted(set(self.sample(self.topologies(), self.choice([1, 1, 2]))))
        rare = {
            "minDomains": self.randint(2, 3),
            "matchLabelKeys": ["revision"],
            "nodeAffinityPolicy": "Ignore",
            "nodeTaintsPolicy": "Honor",
        }
        spec["topologySpreadConstraints"] = [
            {
                "topologyKey": key,
                "maxSkew": self.choice([1, 1, 2]),
                "whenUnsatisfiable": "DoNotSchedule",
                **self.selector(app),
                **{name: value for name, value in rare.items() if self.chance(0.2)},
            }
            for key in keys
        ]
        for spread in spec["topologySpreadConstraints"]:
            if "labelSelector" not in spread:  # the API server would refuse these keys
                spread.pop("matchLabelKeys", None)

    def pod_term(self, app):
        scope = self.choice(
            [
                {},
                {},
                {"namespaces": list(NAMESPACES)},
                {"namespaceSelector": {}},
                {"namespaceSelector": {"matchLabels": NAMESPACES["shop"]}},
            ]
        )
        key = self.choice([HOSTNAME, HOSTNAME, ZONE, self.choice(self.topologies())])
        return {"topologyKey": key, **self.selector(app), **scope}

    def pod_affinity(self, app, spec):
        spec["affinity"]["podAffinity"] = {_REQUIRED: [self.pod_term(app)]}

    def pod_anti_affinity(self, app, spec):
        spec["affinity"]["podAntiAffinity"] = {_REQUIRED: [self.pod_term(app)]}

    def preference(self, app, spec):
        kind = self.choice(["nodeAffinity", "podAffinity", "podAntiAffinity"])
        wish = {"preference": self.node_term()}
        if kind != "nodeAffinity":
            wish = {"podAffinityTerm": self.pod_term(app)}
        spec["affinity"].setdefault(kind, {})[_PREFERRED] = [{"weight": 50, **wish}]

    def host_port(self, _, spec):
        port = {"containerPort": 80, "hostPort": self.choice([80, 443])}
        spec["containers"][0]["ports"] = [port | {"protocol": self.choice(["TCP", "TCP", "UDP"])}]
