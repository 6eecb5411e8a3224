"""Builds CapacityBuffers and their PodTemplates as users write them."""

from dunnage_sandbox import manifests as m


def buffer(name="runners", *, namespace="default", annotations=None, **spec):
    metadata = {"name": name, "namespace": namespace, "annotations": annotations or {}}
    return {
        "apiVersion": "autoscaling.x-k8s.io/v1beta1",
        "kind": "CapacityBuffer",
        "metadata": metadata,
        "spec": spec,
    }


def pod_template(name="runner", *, namespace="default", **pods):
    metadata = {"name": name, "namespace": namespace}
    template = m.template(name, **pods)
    return {"apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata, "template": template}


def runners(replicas=2, *, name="runner", annotations=None, **pods):
    """A buffer and its PodTemplate, for pods of 1.5 CPUs unless `pods` says otherwise."""
    reference = {"name": name}
    return [
        buffer(f"{name}s", podTemplateRef=reference, replicas=replicas, annotations=annotations),
        pod_template(name, **{"cpu": "1500m"} | pods),
    ]


def scalable(name, kind="Deployment"):
    return {"apiGroup": "apps", "kind": kind, "name": name}


def window(schedule, duration, zone="UTC"):
    return {"dunnage/schedule": schedule, "dunnage/duration": duration, "dunnage/time-zone": zone}
