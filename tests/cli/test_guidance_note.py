"""`dunnage status` says when guided placement has switched itself off, and why."""

from dunnage.kube.transport import KubeError
from dunnage_sandbox import manifests as m
from tests.controllers.guidance.stages import GUIDED, on_pod_patches


def test_status_names_the_refusal_that_switched_guidance_off(world, dunnage):
    def refuse(call, send):
        raise KubeError(403, "pods is forbidden")

    on_pod_patches(world, refuse)
    world.configure([m.node_pool(), m.node_class(), GUIDED])
    world.cluster.apply(m.pod("web"))
    world.run(5)
    printed = " ".join(dunnage("status").out.split())
    assert "Guided placement is off until" in printed
    assert "default/web was refused (is rbac.yaml applied?): pods is forbidden" in printed
