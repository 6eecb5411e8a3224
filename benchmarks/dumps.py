"""Pods as `kubectl get pods -o json` lists them: about 4 KB each, and no two alike."""

from hashlib import sha256
from uuid import UUID

from dunnage.kube.transport import Json

_CREATED = "2026-07-19T23:59:00Z"
_TOKEN_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"
_SETTINGS = 22  # environment variables: as many as bring a pod to 4 KB


def as_listed(pod: Json) -> Json:
    """Returns a pod with what admission adds to it, once the scheduler has found it no node."""
    metadata, spec = pod["metadata"], pod["spec"]
    digest = sha256(metadata["name"].encode())
    token = f"kube-api-access-{digest.hexdigest()[:5]}"
    first, *others = (_container(container, token) for container in spec["containers"])
    lapses = [
        {
            "key": f"node.kubernetes.io/{state}",
            "operator": "Exists",
            "effect": "NoExecute",
            "tolerationSeconds": 300,
        }
        for state in ("not-ready", "unreachable")
    ]
    refusal = {
        "type": "PodScheduled",
        "status": "False",
        "reason": "Unschedulable",
        "message": "no nodes available to schedule pods",
        "lastProbeTime": None,
        "lastTransitionTime": _CREATED,
    }
    return pod | {
        "metadata": metadata
        | {
            "uid": str(UUID(bytes=digest.digest()[:16], version=4)),
            "resourceVersion": str(int(digest.hexdigest()[:7], 16)),
            "creationTimestamp": _CREATED,
            "annotations": {"prometheus.io/scrape": "true", "prometheus.io/port": "9090"},
        },
        "spec": spec
        | {
            "containers": [first | _serving(), *others],
            "dnsPolicy": "ClusterFirst",
            "enableServiceLinks": True,
            "preemptionPolicy": "PreemptLowerPriority",
            "priority": 0,
            "restartPolicy": "Always",
            "schedulerName": "default-scheduler",
            "securityContext": {"runAsNonRoot": True},
            "serviceAccountName": "default",
            "terminationGracePeriodSeconds": 30,
            "tolerations": [*spec.get("tolerations", ()), *lapses],
            "volumes": [_token_volume(token)],
        },
        "status": {"phase": "Pending", "qosClass": "Burstable", "conditions": [refusal]},
    }


def _container(container: Json, token: str) -> Json:
    return container | {
        "imagePullPolicy": "IfNotPresent",
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
        "volumeMounts": [{"name": token, "mountPath": _TOKEN_PATH, "readOnly": True}],
    }


def _serving() -> Json:
    probe = {
        "httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"},
        "failureThreshold": 3,
        "periodSeconds": 10,
        "successThreshold": 1,
        "timeoutSeconds": 1,
    }
    return {
        "env": [
            {"name": f"SETTING_{number}", "value": f"https://service-{number}.example.com/v1"}
            for number in range(_SETTINGS)
        ],
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "livenessProbe": probe,
        "readinessProbe": probe,
    }


def _token_volume(name: str) -> Json:
    namespace = {"apiVersion": "v1", "fieldPath": "metadata.namespace"}
    sources = [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": namespace}]}},
    ]
    return {"name": name, "projected": {"defaultMode": 420, "sources": sources}}
