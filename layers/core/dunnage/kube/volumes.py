"""Works out where a pod's volumes let it run, and how many attachments they take."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from dunnage.kube.metadata import METADATA, namespace_of
from dunnage.kube.rules import TEXTS, fields, list_of, mapping, one_of, text, then
from dunnage.kube.selectors import (
    NODE_TERMS,
    intersect_alternatives,
    node_key,
    on_nodes,
    valid_terms,
)
from dunnage.kube.transport import Json
from dunnage.model.labels import NODE_NAME, REGION, ZONE
from dunnage.model.requirements import UNCONSTRAINED, Requirements, ValueSet

EBS_DRIVER = "ebs.csi.aws.com"
IN_TREE_EBS = "awsElasticBlockStore"
CLAIM_KIND, VOLUME_KIND, CLASS_KIND = "PersistentVolumeClaim", "PersistentVolume", "StorageClass"

_DRIVERS = {"kubernetes.io/aws-ebs": EBS_DRIVER, "kubernetes.io/no-provisioner": ""}
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
_OLD_CLASS_NAME = "volume.beta.kubernetes.io/storage-class"
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"


class VolumeConstraints(NamedTuple):
    """The constraints that one volume puts on a node, and the CSI driver that attaches it."""

    terms: tuple[Requirements, ...] = (UNCONSTRAINED,)
    driver: str = ""
    obstacle: str = ""  # why no new node would help


class PodVolumeConstraints(NamedTuple):
    """The constraints that all of a pod's volumes put on a node, and their attachments."""

    terms: tuple[Requirements, ...]
    attachments: tuple[tuple[str, int], ...]
    obstacle: str


class VolumeClaim(NamedTuple):
    """A PersistentVolumeClaim, reduced to what scheduling depends on."""

    volume: str = ""  # empty until bound
    storage_class: str | None = None  # None for the default class
    node: str = ""  # chosen by the scheduler while the volume is being made
    deleting: bool = False
    lost: bool = False  # its volume has gone, or is bound to another claim
    awaits_binding: bool = False  # it names a volume that it has not been given
    access_modes: tuple[str, ...] = ()


def claim_from(found: Json) -> VolumeClaim:
    """Returns the model of a claim, or of a claim template, whose fields have been validated."""
    metadata, spec = found.get("metadata", {}), found.get("spec", {})
    annotations = metadata.get("annotations", {})
    old_name = annotations.get(_OLD_CLASS_NAME)
    phase = found.get("status", {}).get("phase")
    return VolumeClaim(
        volume=spec.get("volumeName", ""),
        storage_class=spec.get("storageClassName") if old_name is None else str(old_name),
        node=str(annotations.get(_SELECTED_NODE, "")),
        deleting="deletionTimestamp" in metadata,
        lost=phase == "Lost",
        awaits_binding=(
            phase == "Pending"
            and bool(spec.get("volumeName"))
            and _BIND_COMPLETED not in annotations
        ),
        access_modes=spec.get("accessModes", ()),
    )


def _claim_name(pod: str, volume: Json) -> str:
    """Returns the name of the claim behind a pod's volume, or "" if it has none."""
    if "persistentVolumeClaim" in volume:
        return str(volume["persistentVolumeClaim"]["claimName"])
    return f"{pod}-{volume.get('name')}" if "ephemeral" in volume else ""


def claim_names(pod: str, volumes: Iterable[Json]) -> list[str]:
    """Returns the names of the claims behind a pod's volumes."""
    return [name for volume in volumes if (name := _claim_name(pod, volume))]


def _topology(topology: Json) -> Requirements:
    expressions = topology.get("matchLabelExpressions", ())
    return on_nodes(
        (expression["key"], ValueSet.of("In", expression["values"])) for expression in expressions
    )


_CLAIM_SPEC = fields({"volumeName": text, "storageClassName": text, "accessModes": TEXTS})
CLAIM = fields(
    {"metadata": METADATA, "spec": _CLAIM_SPEC, "status": fields({"phase": text})},
    required=["metadata"],
)
_CLAIM_TEMPLATE = fields({"metadata": fields({"annotations": mapping}), "spec": _CLAIM_SPEC})
POD_VOLUMES = list_of(
    fields(
        {
            "name": text,
            "persistentVolumeClaim": fields({"claimName": text}, required=["claimName"]),
            "ephemeral": fields(
                {"volumeClaimTemplate": then(_CLAIM_TEMPLATE, claim_from)},
                required=["volumeClaimTemplate"],
            ),
            IN_TREE_EBS: mapping,
        }
    )
)
_VOLUME_SPEC = fields(
    {
        "csi": fields({"driver": text}, required=["driver"]),
        IN_TREE_EBS: mapping,
        "nodeAffinity": fields({"required": NODE_TERMS}),
    }
)
_VOLUME = fields({"metadata": METADATA, "spec": _VOLUME_SPEC}, required=["metadata", "spec"])
_TOPOLOGY = fields(
    {
        "matchLabelExpressions": list_of(
            fields({"key": text, "values": TEXTS}, required=["key", "values"])
        )
    },
    closed=True,
)
_TOPOLOGIES = list_of(then(_TOPOLOGY, _topology))
_STORAGE_CLASS = fields(
    {
        "metadata": METADATA,
        "provisioner": text,
        "volumeBindingMode": one_of("Immediate", "WaitForFirstConsumer"),
        "allowedTopologies": _TOPOLOGIES,
    },
    required=["metadata", "provisioner"],
)


@dataclass
class Volumes:
    """The PersistentVolumeClaims, PersistentVolumes and StorageClasses of a cluster."""

    # Files seldom hold the classes that they name. Offline, such a class is EBS in any zone.
    offline: bool = False
    _claims: dict[tuple[str, str], VolumeClaim] = field(default_factory=dict)
    _volumes: dict[str, VolumeConstraints] = field(default_factory=dict)
    _classes: dict[str, VolumeConstraints] = field(default_factory=dict)
    _defaults: list[tuple[str, str]] = field(default_factory=list)  # created at, class
    _shared: dict[VolumeConstraints, VolumeConstraints] = field(default_factory=dict)
    _unreadable: set[tuple[str, str]] = field(default_factory=set)  # kind, key

    def mark_unreadable(self, kind: str, key: str) -> None:
        """Makes every pod that depends on this claim, volume or storage class unsupported."""
        self._unreadable.add((kind, key))

    def add_claim(self, raw: Json) -> None:
        claim = CLAIM(raw)
        metadata = claim["metadata"]
        self._claims[namespace_of(metadata), metadata["name"]] = claim_from(claim)

    def expect_claim(self, namespace: str, name: str, claim: VolumeClaim) -> None:
        """Records a claim that a controller will make, unless that claim exists already."""
        self._claims.setdefault((namespace, name), claim)

    def bound_to(self, claims: Iterable[tuple[str, str]]) -> set[str]:
        """Returns the names of the volumes bound to claims, given by namespace and name."""
        return {claim.volume for key in claims if (claim := self._claims.get(key)) and claim.volume}

    def add_volume(self, raw: Json) -> None:
        volume = _VOLUME(raw)
        spec = volume["spec"]
        # Volumes from before node affinity carry their zones as a label, joined by "__".
        labelled = on_nodes(
            (key, ValueSet.of("In", value.split("__")))
            for key, value in volume["metadata"].get("labels", {}).items()
            if node_key(key) in (ZONE, REGION)
        )
        name = volume["metadata"]["name"]
        terms, fault = valid_terms(spec.get("nodeAffinity", {}).get("required", (UNCONSTRAINED,)))
        need = VolumeConstraints(
            terms=intersect_alternatives([labelled], terms),
            obstacle=fault and f"is bound to volume {name}, whose node affinity compares {fault}",
            driver=EBS_DRIVER if IN_TREE_EBS in spec else spec.get("csi", {}).get("driver", ""),
        )
        self._volumes[name] = self._shared.setdefault(need, need)

    def add_class(self, raw: Json) -> None:
        storage_class = _STORAGE_CLASS(raw)
        metadata = storage_class["metadata"]
        name, provisioner = metadata["name"], str(storage_class["provisioner"])
        waits = storage_class.get("volumeBindingMode") == "WaitForFirstConsumer"
        terms, fault = valid_terms(storage_class.get("allowedTopologies") or (UNCONSTRAINED,))
        hindrance = (fault and f"compares {fault}") if waits else "binds immediately"
        self._classes[name] = VolumeConstraints(
            terms=terms,
            driver=_DRIVERS.get(provisioner, provisioner),
            obstacle=hindrance and f"is not bound, and its class {name} {hindrance}",
        )
        if metadata.get("annotations", {}).get(_DEFAULT_CLASS) in (True, "true"):
            self._defaults.append((str(metadata.get("creationTimestamp", "")), name))

    def needs(self, namespace: str, pod: str, volumes: Iterable[Json]) -> PodVolumeConstraints:
        """Returns the constraints that a pod's volumes put on its node."""
        needs: dict[str, VolumeConstraints] = {}  # by claim, for two volumes may name one
        drivers: Counter[str] = Counter()
        for volume in volumes:
            name = _claim_name(pod, volume)
            if (CLAIM_KIND, f"{namespace}/{name}") in self._unreadable:
                needs[name] = VolumeConstraints(obstacle="cannot be read")
            elif "persistentVolumeClaim" in volume:
                needs[name] = self._need(self._claims.get((namespace, name)))
            elif "ephemeral" in volume:
                template = volume["ephemeral"]["volumeClaimTemplate"]
                needs[name] = self._need(self._claims.get((namespace, name), template))
            elif IN_TREE_EBS in volume:
                drivers[EBS_DRIVER] += 1
        terms: tuple[Requirements, ...] = (UNCONSTRAINED,)
        for need in needs.values():
            terms = intersect_alternatives(terms, need.terms)
        drivers.update(need.driver for need in needs.values() if need.driver)
        obstacles = (
            f"volume claim {name} {need.obstacle}" for name, need in needs.items() if need.obstacle
        )
        return PodVolumeConstraints(terms, tuple(sorted(drivers.items())), next(obstacles, ""))

    def attached_claims(
        self, namespace: str, volumes: Iterable[Json]
    ) -> tuple[tuple[str, str], ...]:
        """Returns the CSI driver and `namespace/name` of each attached claim that a pod names."""
        return tuple(
            (driver, key)
            for key, claim in self._named(namespace, volumes)
            if (driver := self._need(claim).driver)
        )

    def exclusive_claims(self, namespace: str, volumes: Iterable[Json]) -> tuple[str, ...]:
        """Returns the `namespace/name` of each ReadWriteOncePod claim that a pod names."""
        claims = self._named(namespace, volumes)
        return tuple(key for key, claim in claims if "ReadWriteOncePod" in claim.access_modes)

    def zoneless_claims(self, namespace: str, volumes: Iterable[Json]) -> tuple[str, ...]:
        """Returns the `namespace/name` of each claim whose EBS volume has yet to get a zone."""
        return tuple(
            key
            for key, claim in self._named(namespace, volumes)
            if not (claim.volume or claim.node)
            and "ReadWriteOnce" in claim.access_modes  # offline, others may only seem to be EBS
            and self._need(claim).driver == EBS_DRIVER
        )

    def _named(self, namespace: str, volumes: Iterable[Json]) -> Iterator[tuple[str, VolumeClaim]]:
        """Yields the readable claims that a pod names, each once, with its `namespace/name`."""
        names = {_claim_name("", volume) for volume in volumes if "persistentVolumeClaim" in volume}
        for name in sorted(names):
            key, claim = f"{namespace}/{name}", self._claims.get((namespace, name))
            if claim and (CLAIM_KIND, key) not in self._unreadable:
                yield key, claim

    def selected_node(self, namespace: str, pod: str, volumes: Iterable[Json]) -> str | None:
        """Returns the node that one of a pod's volumes is being made for, if there is one.

        A claim keeps its annotation once it is bound, so only unbound claims count.
        """
        for volume in volumes:
            claim = self._claims.get((namespace, _claim_name(pod, volume)))
            if claim and claim.node and not (claim.volume or claim.deleting):
                return claim.node
        return None

    def _need(self, claim: VolumeClaim | None) -> VolumeConstraints:
        """Returns a claim's constraints. An unusable one still takes a running pod's attachment."""
        if claim is None:
            return VolumeConstraints(obstacle=self._missing)
        need = self._volume_need(claim)
        if claim.deleting:
            return need._replace(obstacle="is being deleted")
        if claim.lost:
            return need._replace(obstacle=f"has lost its volume {claim.volume}")
        if claim.awaits_binding:
            return need._replace(obstacle=f"has not been bound to volume {claim.volume}")
        return need

    @property
    def _missing(self) -> str:
        return "is not in the input" if self.offline else "does not exist"

    def _volume_need(self, claim: VolumeClaim) -> VolumeConstraints:
        is_unreadable = (VOLUME_KIND, claim.volume) in self._unreadable
        if claim.volume in self._volumes and not is_unreadable:
            return self._volumes[claim.volume]
        if claim.volume:
            lack = "cannot be read" if is_unreadable else self._missing
            return VolumeConstraints(
                driver=self._class_need(claim.storage_class).driver,
                obstacle=f"is bound to volume {claim.volume}, which {lack}",
            )
        need = self._class_need(claim.storage_class)
        if claim.node:
            chosen = Requirements.from_labels({NODE_NAME: claim.node})
            return need._replace(terms=intersect_alternatives([chosen], need.terms))
        return need

    def _class_need(self, name: str | None) -> VolumeConstraints:
        if name is None and self._defaults:
            _, name = max(self._defaults)  # the newest default wins
        if (CLASS_KIND, name) in self._unreadable:
            return VolumeConstraints(obstacle=f"is not bound, and its class {name} cannot be read")
        if name in self._classes:
            return self._classes[name]
        if self.offline and name != "":
            return VolumeConstraints(driver=EBS_DRIVER)
        lack = f"its class {name} does not exist" if name else "has no storage class"
        return VolumeConstraints(obstacle=f"is not bound, and {lack}")
