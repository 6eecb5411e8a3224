"""Plans allow for claims that are lost, being deleted, for one pod only, or not yet in a zone."""

import pytest

from dunnage.kube.manifests import cluster_from
from dunnage.model.claims import State
from dunnage.model.labels import ZONE
from dunnage.planning.provisioning.vectors import EBS_DRIVER
from tests import builders as b
from tests.builders import ZONE_A, ZONE_B, ZONE_C
from tests.kube import builders as raw
from tests.planning.plans import planned, pods_by

DATA = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
VOLUME = raw.thing("PersistentVolume", "pv", spec={"csi": {"driver": EBS_DRIVER}})
DELETED = {"deletionTimestamp": "2026-01-31T12:00:00Z"}


def claim(mode="ReadWriteOnce", meta=None, phase=None, **spec):
    spec |= {"accessModes": [mode]}
    return raw.thing("PersistentVolumeClaim", "data", meta, spec=spec, status={"phase": phase})


def storage_class(*topologies):
    fields = {"volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": list(topologies)}
    return raw.thing("StorageClass", "gp3", provisioner=EBS_DRIVER, **fields)


def only(key, value):
    return {"matchLabelExpressions": [{"key": key, "values": [value]}]}


def mounting(name="web", **spec):
    return raw.pending(name, volumes=DATA, **spec)


def plan_for(*manifests, **fields):
    return planned(cluster_from([VOLUME, *manifests]).pods, **fields)


@pytest.mark.parametrize(
    ("phase", "why"),
    [("Lost", "has lost its volume pv"), ("Pending", "not been bound to volume pv")],
)
def test_nothing_is_bought_for_a_claim_whose_volume_exists_but_is_not_its_own(phase, why):
    plan = plan_for(claim(volumeName="pv", phase=phase), mounting())
    assert not plan.launches
    assert why in plan.unplaced[0].message


@pytest.mark.parametrize(
    "unusable",
    [claim(meta=DELETED, volumeName="pv"), claim(volumeName="gone", storageClassName="gp3")],
)
def test_a_running_pods_unusable_claim_still_takes_an_attachment(unusable):
    shape = raw.shape(unusable, VOLUME, storage_class(), volumes=DATA, nodeName="node-1")
    assert shape.attachments == ((EBS_DRIVER, 1),)


def test_a_label_that_the_pool_leaves_open_gets_the_value_that_a_volume_needs():
    by_class = storage_class(only("rack", "r2")), claim(storageClassName="gp3")
    pool = b.pool("default", ("rack", "In", "r1", "r2"))
    assert pods_by(plan_for(*by_class, mounting(), pools=[pool]), "rack") == {"r2": 1}


def test_pods_that_share_a_volume_yet_to_be_made_get_one_zone():
    pods = [mounting("free"), mounting("confined", nodeSelector={ZONE: ZONE_B})]
    plan = plan_for(claim(), *pods, nodes=[b.node(zone=ZONE_C, cordoned=True)])
    assert pods_by(plan, ZONE) == {ZONE_B: 2}


@pytest.mark.parametrize(("mode", "nodes"), [("ReadWriteOnce", 1), ("ReadWriteMany", 2)])
def test_only_a_volume_for_many_nodes_is_bought_for_in_two_zones(mode, nodes):
    pods = [mounting(zone, nodeSelector={ZONE: zone}) for zone in (ZONE_A, ZONE_B)]
    plan = plan_for(claim(mode), *pods)
    assert len(plan.launches) == nodes
    assert all("pods that mount default/data" in unplaced.message for unplaced in plan.unplaced)


def test_only_one_of_the_pods_that_name_a_claim_for_one_pod_gets_a_node():
    plan = plan_for(claim("ReadWriteOncePod", volumeName="pv"), mounting("a"), mounting("b"))
    assert [pod.name for launch in plan.launches for pod in launch.pods] == ["a"]
    assert (
        plan.unplaced[0].message
        == "volume claim data is ReadWriteOncePod, and is for pod default/a"
    )


@pytest.mark.parametrize(("state", "nodes"), [(State.READY, 0), (State.DRAINING, 1)])
def test_a_terminating_pod_keeps_such_a_claim_unless_its_node_is_being_drained(state, nodes):
    holder, node = raw.running("old", DELETED, volumes=DATA), b.node()
    manifests = claim("ReadWriteOncePod", volumeName="pv"), holder, mounting()
    plan = plan_for(*manifests, nodes=[node], claims=[b.claim(node, state)])
    assert (len(plan.launches), plan.placed) == (nodes, ())
