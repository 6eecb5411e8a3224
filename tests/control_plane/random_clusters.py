"""Seeded clusters, as manifests: pools, nodes, running pods, and pending pods with random rules."""

from copy import deepcopy
from random import Random

from dunnage.model.labels import ARCH, CAPACITY_TYPE, HOSTNAME, INSTANCE_PREFIX, ZONE
from dunnage.model.resources import NVIDIA_GPU, STORAGE
from dunnage_sandbox import manifests as m

NAMESPACES = {"shop": {"tier": "front"}, "batch": {"tier": "back"}}

_ZONES = ["us-east-1a", "us-east-1b", "us-east-1c"]
_VALUES = {
    ZONE: _ZONES,
    ARCH: ["amd64", "arm64"],
    CAPACITY_TYPE: ["on-demand", "spot"],
    f"{INSTANCE_PREFIX}category": ["c", "m", "r"],
    "rack": ["r1", "r2", "r3"],
}
_TOPOLOGIES = [ZONE, ZONE, ZONE, HOSTNAME, HOSTNAME, CAPACITY_TYPE, "rack"]
_TAINT = {"key": "dedicated", "value": "batch", "effect": "NoSchedule"}
_EBS = "ebs.csi.aws.com"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def random_cluster(seed):
    """The configuration, and the cluster's objects in an order in which they can be created."""
    return _Dice(seed).cluster()


def _thing(api, kind, name, namespace=None, **fields):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api, "kind": kind, "metadata": metadata, **fields}


class _Dice(Random):
    def cluster(self):
        self.apps = [f"app-{number}" for number in range(self.randint(3, 6))]
        self.homes = {app: self.choice(["shop", "shop", "batch"]) for app in self.apps}
        self.storage = []
        nodes = [self.node(f"old-{number}") for number in range(self.choice([0, 0, 2, 3, 5]))]
        running = [pod for node in nodes for pod in self.residents(node["metadata"]["name"])]
        pending = [pod for app in self.apps for pod in self.replicas(app)]
        self.shuffle(pending)
        limits = [self.attachment_limit(node["metadata"]["name"]) for node in nodes]
        objects = [*nodes, *limits, *self.daemon_sets(), *self.storage, *running, *pending]
        return [*self.pools(), m.node_class()], objects

    def chance(self, share):
        return self.random() < share

    def some(self, values):
        return sorted(self.sample(values, self.randint(1, len(values))))

    def pools(self):
        yield self.pool("main", _VALUES | {ZONE: self.choice([_ZONES, _ZONES, _ZONES[1:]])})
        if self.chance(0.5):
            allowed = {key: self.some(values) for key, values in _VALUES.items()}
            if self.chance(0.5):
                del allowed["rack"]
            yield self.pool("other", allowed, taints=[_TAINT] * self.chance(0.5))
        if self.chance(0.7):
            gpus = _VALUES | {f"{INSTANCE_PREFIX}category": ["g"]}
            yield self.pool("gpu", gpus, taints=[{"key": NVIDIA_GPU, "effect": "NoSchedule"}])

    def pool(self, name, allowed, **node):
        spec = {"weight": self.randint(1, 3)}
        if self.chance(0.15):
            spec["limits"] = {"nodes": str(self.randint(2, 6))}
        if self.chance(0.4):
            allowed = allowed | {f"{INSTANCE_PREFIX}cpu": ["2", "4", "8"]}
        return m.node_pool(name, allowed=allowed, node=node, **spec)

    def node(self, name):
        cores = self.choice([2, 4, 8])
        room = {"cpu": str(cores), "memory": f"{cores * 3}Gi", STORAGE: "17Gi", "pods": "8"}
        ready = {"type": "Ready", "status": "True"}
        spec = {"taints": [_TAINT] * self.chance(0.15), "unschedulable": self.chance(0.1)}
        status = {"capacity": room, "allocatable": room, "conditions": [ready]}
        node = _thing("v1", "Node", name, spec=spec, status=status)
        drawn = {key: self.choice(values) for key, values in _VALUES.items()}
        if self.chance(0.3):
            del drawn["rack"]
        node["metadata"]["labels"] = drawn | {HOSTNAME: name}
        return node

    def attachment_limit(self, node):
        driver = {"name": _EBS, "nodeID": node, "allocatable": {"count": self.randint(1, 2)}}
        return _thing("storage.k8s.io/v1", "CSINode", node, spec={"drivers": [driver]})

    def daemon_sets(self):
        for number in range(self.randint(0, 3)):
            spec = {"tolerations": [{"operator": "Exists"}] * self.chance(0.6)}
            if self.chance(0.4):
                spec["nodeSelector"] = self.node_selector()
            daemon = m.daemon_set(f"agent-{number}", cpu=self.choice(["50m", "300m"]), **spec)
            daemon["metadata"]["namespace"] = "shop"
            yield daemon

    def residents(self, node):
        for number in range(self.randint(0, 3)):
            app = self.choice(self.apps)
            spec = m.template(app, cpu="250m", memory="256Mi", nodeName=node)["spec"]
            if self.chance(0.2):
                spec["affinity"] = {"podAntiAffinity": {_REQUIRED: [self.pod_term(app)]}}
            if self.chance(0.2):
                self.host_port(app, spec)
            yield self.pod(f"{node}-{number}", app, spec, self.choice(["v1", "v2"]))

    def pod(self, name, app, spec, revision):
        pod = _thing("v1", "Pod", name, self.homes[app], spec=deepcopy(spec))
        pod["metadata"]["labels"] = {"app": app, "revision": revision}
        return pod

    def replicas(self, app):
        cpu, memory = self.choice(["100m", "500m", "900m", "1900m"]), self.choice([200, 900, 3400])
        spec = m.template(app, cpu=cpu, memory=f"{memory}Mi")["spec"]
        spec |= {"affinity": {}, "tolerations": []}
        for share, rule in (
            (0.3, self.more_requests),
            (0.3, self.node_rule),
            (0.3, self.toleration),
            (0.45, self.spread),
            (0.2, self.pod_affinity),
            (0.25, self.pod_anti_affinity),
            (0.2, self.preference),
            (0.15, self.host_port),
        ):
            if self.chance(share):
                rule(app, spec)
        volume = self.choices([None, self.bound_volume, self.volume_to_make], [8, 1, 1])[0]
        for number in range(self.randint(1, 7)):
            pod = self.pod(f"{app}-{number}", app, spec, "v2")
            if volume:
                volume(pod)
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
            spec["affinity"]["nodeAffinity"] = {_REQUIRED: {"nodeSelectorTerms": terms}}

    def toleration(self, _, spec):
        spec["tolerations"].append(_TAINT)

    def selector(self, app):
        """Mostly of the pod's own kind."""
        apps = self.choice([[app], [app], [app], [self.choice(self.apps)], self.some(self.apps)])
        return {"matchExpressions": [{"key": "app", "operator": "In", "values": apps}]}

    def spread(self, app, spec):
        keys = sorted(set(self.sample(_TOPOLOGIES, self.choice([1, 1, 2]))))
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
                "labelSelector": self.selector(app),
                **{name: value for name, value in rare.items() if self.chance(0.2)},
            }
            for key in keys
        ]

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
        key = self.choice([HOSTNAME, HOSTNAME, ZONE, self.choice(_TOPOLOGIES)])
        return {"topologyKey": key, "labelSelector": self.selector(app), **scope}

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

    def claim(self, pod, **spec):
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        pod["spec"]["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
        spec |= {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        self.storage.append(_thing("v1", "PersistentVolumeClaim", name, namespace, spec=spec))
        return self.storage[-1]

    def bound_volume(self, pod):
        name = pod["metadata"]["name"]
        claim = self.claim(pod, volumeName=name)
        claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
        zone = {"key": ZONE, "operator": "In", "values": [self.choice(_ZONES)]}
        spec = {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "csi": {"driver": _EBS, "volumeHandle": f"vol-{name}"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}},
        }
        self.storage.append(_thing("v1", "PersistentVolume", name, spec=spec))

    def volume_to_make(self, pod):
        name = pod["metadata"]["name"]
        self.claim(pod, storageClassName=name)
        zones = {"matchLabelExpressions": [{"key": ZONE, "values": self.some(_ZONES)}]}
        fields = {
            "provisioner": _EBS,
            "volumeBindingMode": "WaitForFirstConsumer",
            "allowedTopologies": [zones],
        }
        self.storage.append(_thing("storage.k8s.io/v1", "StorageClass", name, **fields))
