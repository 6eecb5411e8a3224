"""A volume claim is one attachment on a node, however many of its pods mount it."""

from dataclasses import replace

from dunnage.kube.manifests import cluster_from
from dunnage.planning.provisioning.vectors import EBS_DRIVER
from tests.builders import catalog, instance_type, node, pods
from tests.kube import builders as raw
from tests.planning.plans import planned

LIMITED = node(attachment_limits=((EBS_DRIVER, 25),))
# Its root volume leaves three attachments.
FEW_SLOTS = catalog(
    {instance_type("m5.xlarge", 4, 16, attachment_slots=4, slots_are_shared=False): 0.192}
)


def mounting(claims, count, name="web", **fields):
    return pods(
        count,
        name,
        "10m",
        "10Mi",
        attachments=((EBS_DRIVER, len(claims)),),
        volume_claims=tuple((EBS_DRIVER, f"default/{claim}") for claim in claims),
        **fields,
    )


def each_with_its_own(count, **fields):
    return [mounting([f"own-{n}"], 1, f"db-{n}", **fields)[0] for n in range(count)]


def test_pods_that_name_one_claim_in_their_manifests_fit_one_node():
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "shared"}}]
    spec = {"volumes": volumes, "containers": [raw.container("10m")]}
    manifests = [raw.pending(f"web-{n}", **spec) for n in range(30)]
    cluster = cluster_from([raw.thing("PersistentVolumeClaim", "shared", spec={}), *manifests])
    assert cluster.pods[0].shape.attachments == ((EBS_DRIVER, 1),)
    plan = planned(cluster.pods, nodes=[LIMITED])
    assert (len(plan.placed), plan.launches) == (30, ())


def test_pods_with_claims_of_their_own_still_meet_the_limit():
    plan = planned(each_with_its_own(30), nodes=[LIMITED])
    assert (len(plan.placed), len(plan.launches)) == (25, 1)


def test_running_pods_that_share_a_claim_leave_the_other_attachments_free():
    running = mounting(["shared"], 30, node=LIMITED.name)
    assert len(planned([*running, *each_with_its_own(25)], nodes=[LIMITED]).placed) == 24


def test_a_node_with_no_attachment_left_takes_only_pods_whose_claim_it_has():
    full = each_with_its_own(25, node=LIMITED.name)
    joining = replace(full[0], name="joining", node=None, pending=True)
    plan = planned([*full, joining, *mounting(["other"], 2)], nodes=[LIMITED])
    assert [placement.pod.name for placement in plan.placed] == ["joining"]


def test_a_new_node_counts_each_claim_once():
    sharing = [one for name in "abcd" for one in mounting([name], 5, name)]
    assert len(planned(sharing[:15], catalog=FEW_SLOTS).launches) == 1
    plan = planned([*sharing, *each_with_its_own(2)], catalog=FEW_SLOTS)
    claims = [{claim for one in each.pods for claim in one.volume_claims} for each in plan.launches]
    assert not plan.unplaced
    assert list(map(len, claims)) == [3, 3]
