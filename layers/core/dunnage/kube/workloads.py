"""Makes the replicas of a Deployment, StatefulSet or Job that has no pods in the input files."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from dunnage.kube.metadata import CONDITIONS, METADATA_FIELDS, condition, namespace_of
from dunnage.kube.pods import PodParser
from dunnage.kube.rules import Fault, Malformed, fields, flag, integer, list_of, text
from dunnage.kube.selectors import LABEL_SELECTOR
from dunnage.kube.templates import TEMPLATE, pod_from_template
from dunnage.kube.transport import Json
from dunnage.kube.volumes import CLAIM, Volumes, claim_from
from dunnage.model.pods import Pod

MAX_REPLICAS = 500_000  # of all workloads together

_SPEC = fields(
    {
        "template": TEMPLATE,
        "selector": LABEL_SELECTOR,
        "replicas": integer(),
        "ordinals": fields({"start": integer()}),
        "volumeClaimTemplates": list_of(CLAIM),
        "parallelism": integer(),
        "completions": integer(),
        "suspend": flag,
    },
    required=["template"],
)
_WORKLOAD = fields(
    {
        "kind": text,
        "metadata": fields({**METADATA_FIELDS, "generateName": text}),
        "spec": _SPEC,
        "status": fields({"conditions": CONDITIONS}),
    },
    required=["metadata", "spec"],
)
# The labels by which each controller tells its pods from others', as `matchLabelKeys` may too.
_OWN_LABELS = {
    "Deployment": ("pod-template-hash",),
    "StatefulSet": ("controller-revision-hash",),
    "Job": (
        "job-name",
        "batch.kubernetes.io/job-name",
        "controller-uid",
        "batch.kubernetes.io/controller-uid",
    ),
}


class Workloads:
    """A maker of replicas for the workloads in input files.

    It must be given every pod of the input first, so that it knows which workloads have pods.
    """

    def __init__(self, parser: PodParser, volumes: Volumes) -> None:
        self._parser = parser
        self._volumes = volumes
        # By the namespace, kind and name of their workload.
        self._owned: dict[tuple[str, str, str], list[Pod]] = defaultdict(list)
        self._unowned: dict[str, list[Pod]] = defaultdict(list)  # by namespace
        self._replicas_allowed = MAX_REPLICAS

    def add_pod(self, pod: Pod, owner: tuple[str, str]) -> None:
        """Records a pod of the input, with the kind and name of its controller."""
        kind, name = owner
        if not kind:
            self._unowned[pod.namespace].append(pod)
        else:
            self._owned[pod.namespace, kind, name].append(pod)
        if kind == "ReplicaSet":  # named after its Deployment, with a hash at the end
            self._owned[pod.namespace, "Deployment", name.rpartition("-")[0] or name].append(pod)

    def pods_of(self, namespace: str, kind: str, name: str) -> list[Pod]:
        """Returns the pods of the input that a workload controls."""
        return self._owned.get((namespace, kind, name), [])

    def replicas(self, raw: Json) -> list[Pod]:
        """Returns the pods that a raw workload would make, or none if the input has its pods."""
        workload = _WORKLOAD(raw)
        kind, metadata, spec = workload["kind"], workload["metadata"], workload["spec"]
        name = metadata.get("name") or metadata.get("generateName", "").rstrip("-")
        if not name:
            raise Malformed([Fault(("metadata", "name"), "is required")])
        namespace = namespace_of(metadata)
        template = _labelled(spec["template"], dict.fromkeys(_OWN_LABELS[kind], name))
        owner_kind = "ReplicaSet" if kind == "Deployment" else kind
        # One pod is made even when no replica is wanted, so that faults are reported.
        first = pod_from_template(self._parser, template, namespace, name, owner_kind)
        if self._has_pods(namespace, kind, name, spec):
            return []
        start = spec.get("ordinals", {}).get("start", 0)
        names = [f"{name}-{start + index}" for index in range(self._count(workload))]
        if not spec.get("volumeClaimTemplates"):
            return [replace(first, name=name) for name in names]
        return list(self._with_claims(first, names, template, spec["volumeClaimTemplates"]))

    def _has_pods(self, namespace: str, kind: str, name: str, spec: Json) -> bool:
        if self.pods_of(namespace, kind, name):
            return True
        selector = spec.get("selector")
        return selector is not None and any(
            selector.matches(pod.labels) for pod in self._unowned[namespace]
        )

    def _count(self, workload: Json) -> int:
        spec, status = workload["spec"], workload.get("status", {})
        field = "parallelism" if workload["kind"] == "Job" else "replicas"
        count: int = spec.get(field, 1)
        count = min(count, spec.get("completions", count))
        ended = any(
            condition(status, outcome).get("status") == "True" for outcome in ("Complete", "Failed")
        )
        if ended or spec.get("suspend") or "deletionTimestamp" in workload["metadata"]:
            return 0
        if count > self._replicas_allowed:
            cause = f"workloads may stand for at most {MAX_REPLICAS:,} pods in all"
            raise Malformed([Fault(("spec", field), cause)])
        self._replicas_allowed -= count
        return count

    def _with_claims(
        self, first: Pod, names: list[str], template: Json, claims: tuple[Json, ...]
    ) -> Iterator[Pod]:
        """Yields a StatefulSet's replicas, each with claims of its own that may exist already."""
        by_name = {claim["metadata"]["name"]: claim_from(claim) for claim in claims}
        shared = [
            volume
            for volume in template["spec"].get("volumes") or ()
            if volume.get("name") not in by_name
        ]
        for name in names:
            volumes = list(shared)
            for volume, claim in by_name.items():
                self._volumes.expect_claim(first.namespace, f"{volume}-{name}", claim)
                volumes.append({"persistentVolumeClaim": {"claimName": f"{volume}-{name}"}})
            own = {**template, "spec": {**template["spec"], "volumes": volumes}}
            yield pod_from_template(self._parser, own, first.namespace, name, first.owner_kind)


def _labelled(template: Json, labels: dict[str, str]) -> Json:
    metadata = template.get("metadata", {})
    return {**template, "metadata": {**metadata, "labels": labels | metadata.get("labels", {})}}
