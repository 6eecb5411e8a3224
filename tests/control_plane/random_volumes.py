"""Seeded volumes for random clusters: claims in each state, and what they are bound to."""

from dunnage.model.labels import HOSTNAME, ZONE

EBS = "ebs.csi.aws.com"
ZONES = ["us-east-1a", "us-east-1b", "us-east-1c"]
DELETED_AT = "2026-01-31T11:59:00Z"


def thing(api, kind, name, namespace=None, **fields):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api, "kind": kind, "metadata": metadata, **fields}


def attachment_limit(node, count):
    driver = {"name": EBS, "nodeID": node, "allocatable": {"count": count}}
    return thing("storage.k8s.io/v1", "CSINode", node, spec={"drivers": [driver]})


def volume(name, key, value, **source):
    """A PersistentVolume for the nodes that have one label. Without a source it is on EBS."""
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        **(source or {"csi": {"driver": EBS, "volumeHandle": f"vol-{name}"}}),
    }
    return thing("v1", "PersistentVolume", name, spec=spec)


class RandomVolumes:
    """Gives pods volumes. `objects` are the claims, volumes and classes that this has taken."""

    def __init__(self, dice, nodes):
        self._dice, self._nodes = dice, nodes
        self.objects = []

    def add_to(self, running, pending):
        """Gives the pods of one application the same kind of volume, or none."""
        weights = {
            None: 26,
            self._zonal: 3,
            self._to_make: 3,
            self._shared: 2,
            self._shared_to_make: 2,
            self._for_one_pod: 1,
            self._local: 2,
            self._lost: 1,
            self._many: 2,
        }
        if kind := self._dice.choices(list(weights), list(weights.values()))[0]:
            kind(running, pending)
        for pod in running:
            if "volumes" not in pod["spec"] and self._dice.chance(0.3):
                claim = self._bound([pod])
                if self._dice.chance(0.3):
                    claim["metadata"]["deletionTimestamp"] = DELETED_AT

    def _zonal(self, _, pending):
        for pod in pending:
            self._bound([pod])

    def _to_make(self, _, pending):
        storage_class = self._class(pending[0])
        for pod in pending:
            self._claim([pod], storageClassName=storage_class)

    def _shared(self, running, pending):
        self._bound([*pending, *running])

    def _shared_to_make(self, _, pending):
        self._claim(pending, storageClassName=self._class(pending[0]))

    def _for_one_pod(self, running, pending):
        self._bound([*pending[:2], *running[:1]])["spec"]["accessModes"] = ["ReadWriteOncePod"]

    def _local(self, _, pending):
        for pod in pending[:2]:
            node = self._dice.choice([*self._nodes, "gone"])
            self._bound([pod], HOSTNAME, node, local={"path": "/mnt/data"})

    def _lost(self, _, pending):
        """A claim is lost if its volume has gone, or is bound to another claim."""
        self._bound(pending[:1])["status"] = {"phase": "Lost"}
        if self._dice.chance(0.3):
            self.objects.pop()

    def _many(self, _, pending):
        """Enough to reach a new node's limit. Inline volumes need no objects of their own."""
        count = self._dice.choice([9, 14])
        for pod in pending:
            names = [f"{pod['metadata']['name']}-{number}" for number in range(count)]
            pod["spec"]["volumes"] = [
                {"name": name, "awsElasticBlockStore": {"volumeID": f"vol-{name}"}}
                for name in names
            ]

    def _claim(self, pods, **spec):
        name, namespace = pods[0]["metadata"]["name"], pods[0]["metadata"]["namespace"]
        for pod in pods:
            mount = {"name": "data", "persistentVolumeClaim": {"claimName": name}}
            pod["spec"]["volumes"] = [mount]
        spec |= {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        self.objects.append(thing("v1", "PersistentVolumeClaim", name, namespace, spec=spec))
        return self.objects[-1]

    def _bound(self, pods, key=ZONE, value=None, **source):
        name = pods[0]["metadata"]["name"]
        claim = self._claim(pods, volumeName=name)
        claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
        self.objects.append(volume(name, key, value or self._dice.choice(ZONES), **source))
        return claim

    def _class(self, pod):
        name = pod["metadata"]["name"]
        zones = {"matchLabelExpressions": [{"key": ZONE, "values": self._dice.some(ZONES)}]}
        rack = {"matchLabelExpressions": [{"key": "rack", "values": ["r2"]}]}
        fields = {
            "provisioner": EBS,
            "volumeBindingMode": "WaitForFirstConsumer",
            "allowedTopologies": self._dice.choice([[zones], [zones], [], [rack]]),
        }
        self.objects.append(thing("storage.k8s.io/v1", "StorageClass", name, **fields))
        return name
