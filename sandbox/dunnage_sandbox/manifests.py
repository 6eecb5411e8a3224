"""Short ways to write the documents that a sandbox is given."""

from collections.abc import Mapping, Sequence
from typing import Any

from dunnage.kube.transport import Json
from dunnage.model.labels import DO_NOT_DISRUPT, HOSTNAME
from dunnage_sandbox.account.account import CLUSTER, NODE_ROLE
from dunnage_sandbox.cluster.lifecycle import RUNS_FOR


def template(
    app: str,
    *,
    cpu: str = "1",
    memory: str = "1Gi",
    requests: Mapping[str, str] | None = None,
    alone: bool = False,
    protected: bool = False,
    runs_for: float | None = None,
    **spec: Any,
) -> Json:
    """A pod labelled `app`. With `alone`, no two of them share a node."""
    resources = {"requests": {"cpu": cpu, "memory": memory, **(requests or {})}}
    annotations = {DO_NOT_DISRUPT: "true"} if protected else {}
    if runs_for is not None:
        annotations[RUNS_FOR] = str(runs_for)
    if alone:
        term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}}
        spec["affinity"] = {
            "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
        }
    return {
        "metadata": {"labels": {"app": app}, "annotations": annotations},
        "spec": {"containers": [{"name": "main", "image": app, "resources": resources}], **spec},
    }


def _document(api: str, kind: str, name: str, spec: Json) -> Json:
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": spec}


def _workload(api: str, kind: str, name: str, pods: Json, **spec: Any) -> Json:
    selector = {"matchLabels": {"app": name}}
    return _document(
        api, kind, name, {"selector": selector, "template": template(name, **pods), **spec}
    )


def pod(name: str, **pods: Any) -> Json:
    """With no controller. It takes what `template` takes, as the workloads do."""
    made = template(name, **pods)
    return _document("v1", "Pod", name, made["spec"]) | {
        "metadata": made["metadata"] | {"name": name}
    }


def deployment(name: str, replicas: int, **pods: Any) -> Json:
    return _workload("apps/v1", "Deployment", name, pods, replicas=replicas)


def stateful_set(name: str, replicas: int, **pods: Any) -> Json:
    """Returns a StatefulSet. Each pod comes back under its name, once the old one has gone."""
    return _workload("apps/v1", "StatefulSet", name, pods, replicas=replicas)


def job(name: str, count: int = 1, **pods: Any) -> Json:
    return _workload("batch/v1", "Job", name, pods, parallelism=count, completions=count)


def daemon_set(name: str, **pods: Any) -> Json:
    return _workload("apps/v1", "DaemonSet", name, {"cpu": "100m", "memory": "128Mi", **pods})


def pod_budget(app: str, **spec: int | str) -> Json:
    selector = {"matchLabels": {"app": app}}
    return _document("policy/v1", "PodDisruptionBudget", app, {"selector": selector, **spec})


def ebs_volume(name: str) -> tuple[Json, Json]:
    """A PersistentVolumeClaim and the volume it is bound to."""
    csi = {"driver": "ebs.csi.aws.com", "volumeHandle": f"vol-{name}"}
    return (
        _document("v1", "PersistentVolumeClaim", name, {"volumeName": name}),
        _document("v1", "PersistentVolume", name, {"csi": csi}),
    )


def node_pool(
    name: str = "default",
    *,
    class_name: str = "default",
    allowed: Mapping[str, Sequence[str]] | None = None,
    node: Json | None = None,
    **spec: Any,
) -> Json:
    """`allowed` gives the values of labels, and `node` the rest of the template's spec."""
    node_spec = {
        "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": class_name},
        "requirements": [
            {"key": key, "operator": "In", "values": list(values)}
            for key, values in (allowed or {}).items()
        ],
        **(node or {}),
    }
    return _document("karpenter.sh/v1", "NodePool", name, {"template": {"spec": node_spec}, **spec})


def node_class(name: str = "default", **spec: Any) -> Json:
    found = [{"tags": {"karpenter.sh/discovery": CLUSTER.name}}]
    defaults = {
        "role": NODE_ROLE,
        "amiSelectorTerms": [{"alias": "al2023@latest"}],
        "subnetSelectorTerms": found,
        "securityGroupSelectorTerms": found,
    }
    return _document("karpenter.k8s.aws/v1", "EC2NodeClass", name, defaults | spec)


def settings(**spec: Any) -> Json:
    return _document("dunnage/v1", "Settings", "default", spec)
