"""Builds the Kubernetes and Dunnage documents that a sandbox is given, from a few arguments."""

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
    """Returns a pod template labelled `app`. With `alone`, no two of its pods share a node."""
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
    """Returns a pod with no controller. It takes the arguments of `template`, as workloads do."""
    pod_template = template(name, **pods)
    return _document("v1", "Pod", name, pod_template["spec"]) | {
        "metadata": pod_template["metadata"] | {"name": name}
    }


def deployment(name: str, replicas: int, **pods: Any) -> Json:
    """Returns a Deployment. The other arguments are those of `template`."""
    return _workload("apps/v1", "Deployment", name, pods, replicas=replicas)


def stateful_set(name: str, replicas: int, **pods: Any) -> Json:
    """Returns a StatefulSet. Each pod comes back under its name, once the old one has gone."""
    return _workload("apps/v1", "StatefulSet", name, pods, replicas=replicas)


def job(name: str, count: int = 1, **pods: Any) -> Json:
    """Returns a Job that runs `count` pods at once. The other arguments are those of `template`."""
    return _workload("batch/v1", "Job", name, pods, parallelism=count, completions=count)


def daemon_set(name: str, **pods: Any) -> Json:
    """Returns a DaemonSet of small pods. The other arguments are those of `template`."""
    return _workload("apps/v1", "DaemonSet", name, {"cpu": "100m", "memory": "128Mi", **pods})


def pod_budget(app: str, **spec: int | str) -> Json:
    """Returns a PodDisruptionBudget over the pods labelled `app`."""
    selector = {"matchLabels": {"app": app}}
    return _document("policy/v1", "PodDisruptionBudget", app, {"selector": selector, **spec})


def ebs_volume(name: str) -> tuple[Json, Json]:
    """Returns a PersistentVolumeClaim and the EBS volume that it is bound to."""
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
    """Returns a NodePool. `allowed` gives its requirements, and `node` more of its node spec."""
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
    """Returns an EC2NodeClass that selects the sandbox's role, subnets and security group."""
    terms = [{"tags": {"karpenter.sh/discovery": CLUSTER.name}}]
    defaults = {
        "role": NODE_ROLE,
        "amiSelectorTerms": [{"alias": "al2023@latest"}],
        "subnetSelectorTerms": terms,
        "securityGroupSelectorTerms": terms,
    }
    return _document("karpenter.k8s.aws/v1", "EC2NodeClass", name, defaults | spec)


def settings(**spec: Any) -> Json:
    """Returns a Settings document with this spec."""
    return _document("dunnage/v1", "Settings", "default", spec)
