"""Pods and nodes as bulky as those of a real cluster, most of it in fields that nobody needs."""

import json
from hashlib import sha256
from typing import Any

from dunnage.kube.transport import Json
from dunnage.model import labels

SINCE = "2026-01-05T08:00:00Z"
# Stand-ins that `filled` replaces, which is far quicker than encoding every pod.
_NAME, _NODE = "@name@", "@node@"
_TOKEN_VOLUME = {
    "name": "kube-api-access",
    "projected": {
        "defaultMode": 420,
        "sources": [
            {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
            {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca"}]}},
            {"downwardAPI": {"items": [{"path": "ns", "fieldRef": {"fieldPath": "namespace"}}]}},
        ],
    },
}


def filled(pattern: str, name: str, node: str = "") -> str:
    return pattern.replace(_NAME, name).replace(_NODE, node)


def _image(app: str) -> str:
    return f"123456789012.dkr.ecr.us-east-1.amazonaws.com/{app}:{_digest(app)[:12]}"


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()


def _conditions(status: str, *kinds: str, **more: str) -> list[Json]:
    return [{"type": kind, "status": status, "lastTransitionTime": SINCE, **more} for kind in kinds]


def _owned_fields(value: Any) -> Json:
    if isinstance(value, list):
        named = [item for item in value if isinstance(item, dict) and "name" in item]
        return {f'k:{{"name":"{item["name"]}"}}': _owned_fields(item) for item in named}
    parts = value.items() if isinstance(value, dict) else ()
    return {f"f:{name}": _owned_fields(part) for name, part in parts}


def _encoded(resource: Json) -> str:
    resource["metadata"]["managedFields"] = [
        {"manager": "kube", "operation": "Update", "time": SINCE, "fieldsV1": _owned_fields(part)}
        for part in resource.values()
    ]
    return json.dumps(resource, separators=(",", ":"))


def pod_spec(app: str, millicores: int, **rules: Any) -> Json:
    probe = {"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10}
    requests = {"cpu": f"{millicores}m", "memory": f"{millicores * 3}Mi"}
    container = {
        "name": "main",
        "image": _image(app),
        "env": [
            {"name": f"SETTING_{number}", "value": _digest(f"{app}{number}")[:30]}
            for number in range(20)
        ],
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "resources": {"requests": requests, "limits": {"memory": requests["memory"]}},
        "volumeMounts": [{"name": "kube-api-access", "mountPath": "/var/run/secrets/kubernetes"}],
        "livenessProbe": probe,
        "readinessProbe": probe,
        "terminationMessagePath": "/dev/termination-log",
        "imagePullPolicy": "IfNotPresent",
    }
    tolerations = [
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute"}
        for key in ("not-ready", "unreachable")
    ]
    return {
        "containers": [container],
        "volumes": [_TOKEN_VOLUME],
        "tolerations": tolerations,
        "serviceAccountName": app,
        "schedulerName": "default-scheduler",
        "terminationGracePeriodSeconds": 30,
        "priority": 0,
        **rules,
    }


def pod_pattern(app: str, owner: str, spec: Json, *, running: bool = True) -> str:
    metadata = {
        "name": _NAME,
        "namespace": "default",
        "uid": f"uid-{_NAME}",
        "creationTimestamp": SINCE,
        "labels": {"app": app, "pod-template-hash": _digest(app)[:10], "team": "shop"},
        "annotations": {"checksum/config": _digest(app), "prometheus.io/scrape": "true"},
        "ownerReferences": [{"kind": owner, "name": app, "uid": app, "controller": True}],
    }
    if not running:
        refused = _conditions("False", "PodScheduled", reason="Unschedulable")
        status: Json = {"phase": "Pending", "conditions": refused}
        return _encoded({"metadata": metadata, "spec": spec, "status": status})
    (container,) = spec["containers"]
    container_status = {
        "name": "main",
        "ready": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": SINCE}},
        "imageID": f"{container['image']}@sha256:{_digest(app)}",
        "containerID": f"containerd://{_digest(app)}{_NAME}",
        "allocatedResources": container["resources"]["requests"],
        **{key: container[key] for key in ("image", "resources", "volumeMounts")},
    }
    status = {
        "phase": "Running",
        "conditions": _conditions(
            "True", "Initialized", "Ready", "ContainersReady", "PodScheduled"
        ),
        "startTime": SINCE,
        "containerStatuses": [container_status],
    }
    return _encoded({"metadata": metadata, "spec": spec | {"nodeName": _NODE}, "status": status})


def node(name: str, instance_id: str, node_labels: Json, offered: Json, apps: list[str]) -> str:
    images = [
        {"names": [f"{app}@sha256:{_digest(app)}", _image(app)], "sizeBytes": 10**8} for app in apps
    ]
    pressures = ("MemoryPressure", "DiskPressure", "PIDPressure")
    return _encoded(
        {
            "metadata": {
                "name": name,
                "uid": f"uid-{name}",
                "creationTimestamp": SINCE,
                "labels": node_labels | {labels.HOSTNAME: name},
            },
            "spec": {"providerID": f"aws:///{node_labels[labels.ZONE]}/{instance_id}"},
            "status": {
                "capacity": offered,
                "allocatable": offered,
                "conditions": _conditions("False", *pressures) + _conditions("True", "Ready"),
                "images": images,
            },
        }
    )
