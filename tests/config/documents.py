"""Documents as users write them."""

from pathlib import Path

from dunnage_sandbox.manifests import node_class, node_pool, pod

EXAMPLES = Path(__file__).parents[2] / "examples"
TYPE = "node.kubernetes.io/instance-type"
ZONE = "topology.kubernetes.io/zone"
ARCH = "kubernetes.io/arch"
TRAIT = "karpenter.k8s.aws/instance-"


def with_pool(**spec):
    return [node_pool(**spec), node_class()]


def with_class(**spec):
    return [node_pool(), node_class(**spec)]


def requiring(key, operator, *values, **fields):
    term = {"key": key, "operator": operator, "values": list(values), **fields}
    return with_pool(node={"requirements": [term]})


def labelled(labels, **spec):
    documents = with_pool(**spec)
    documents[0]["spec"]["template"]["metadata"] = {"labels": labels}
    return documents


def volume(device="/dev/xvda", **ebs):
    return {"deviceName": device, "ebs": ebs}


def node(name, kind="m5.xlarge", *, pool="default", zone="us-east-1a", spec=None, **metadata):
    """With the room of an m5.xlarge, whatever its label says."""
    labels = {TYPE: kind, ZONE: zone, "kubernetes.io/hostname": name}
    labels |= {"karpenter.sh/nodepool": pool} if pool else {}
    room = {"cpu": "3920m", "memory": "14Gi", "ephemeral-storage": "17Gi", "pods": 58}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels, **metadata},
        "spec": spec or {},
        "status": {"allocatable": room, "capacity": room | {"cpu": 4}},
    }


def running(name, on, **pods):
    document = pod(name, nodeName=on, **pods)
    document["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet", "name": f"{name}-abc"}]
    return document
