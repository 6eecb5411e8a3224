import pytest

from dunnage.bootstrap.checks import check_user_data
from dunnage.config.checks_storage import check_class
from dunnage.planning.disks_warnings import disk_warnings
from tests.builders import pool
from tests.storage.builders import M5_LARGE, a_class, mapping, mappings

RAID0 = {"aggregate": "RAID0"}


def node_config(spec):
    return f"apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {spec}\n"


def the_fault(node_class):
    (fault,) = check_class(node_class)
    return ": ".join(fault)


@pytest.mark.parametrize(
    ("gib", "ebs", "fault"),
    [
        (20, {"iops": 2999}, "iops: gp3 takes 3000 to 80000"),
        (20, {"iops": 10001}, "iops: gp3 gives 500 IOPS per GiB, so 10000 at most"),
        (20, {"throughput": 751}, "throughput: 751 MiB/s needs 3004 IOPS"),
        (20, {"throughput": 2001, "iops": 9000}, "throughput: gp3 takes 125 to 2000"),
        (20, {"volumeType": "gp2", "iops": 3000}, "iops: cannot be chosen for gp2"),
        (20, {"volumeType": "io2", "iops": 100, "throughput": 125}, "throughput: cannot be"),
        (20, {"volumeType": "io1"}, "iops: is needed for io1"),
        (20, {"volumeType": "io1", "iops": 1001}, "iops: io1 gives 50 IOPS per GiB"),
        (3, {"volumeType": "io2", "iops": 100}, "volumeSize: io2 volumes are 4Gi to"),
        (16385, {"volumeType": "gp2"}, "volumeSize: gp2 volumes are 1Gi to 16384Gi"),
        (200, {"volumeType": "st1"}, "volumeType: an instance cannot boot from st1"),
        (20, {"kmsKeyID": "k", "encrypted": False}, "kmsKeyID: needs encrypted: true"),
        (20, {"volumeInitializationRate": 100}, "volumeInitializationRate: needs a snapshotID"),
    ],
)
def test_a_volume_that_ebs_would_refuse_is_refused(gib, ebs, fault):
    reported = the_fault(a_class(volumes=[mapping("xvda", gib, **ebs)]))
    assert reported.startswith(f"spec.blockDeviceMappings[0].ebs.{fault}")


@pytest.mark.parametrize(
    "volume",
    [
        mapping("xvda", 1, iops=3000, throughput=750),
        mapping("xvda", 65536, iops=80000, throughput=2000),
        mapping("xvda", 20, volumeType="io1", iops=1000),
        mapping("xvdb", None, snapshotID="snap-1", volumeInitializationRate=300),
    ],
)
def test_a_volume_at_the_limits_is_accepted(volume):
    assert check_class(a_class(volumes=[volume])) == []


@pytest.mark.parametrize(
    ("family", "volumes", "storage", "cause"),
    [
        ("AL2023", mappings(xvdb=5, sdb=5), {}, "mapped twice"),
        ("AL2023", mappings(nvme1n1=5), {}, "is not a device such as"),
        ("AL2023", [mapping("xvda", 5, True), mapping("xvdb", 5, True)], {}, "only one volume"),
        ("AL2023", [], {"sizing": "Fixed", "perCPU": "1Gi"}, "no effect beside sizing: Fixed"),
        ("AL2023", [], {"base": "2Gi", "max": "1Gi"}, "is more than max"),
        ("AL2023", [], {"stripes": 2}, "needs aggregate: RAID0"),
        ("AL2023", [], RAID0, "has nothing to stripe"),
        ("AL2023", [], {"aggregate": "External"}, "needs data volumes"),
        ("AL2023", [], {"capacity": "78Gi"}, "is more than the 20Gi of its volumes"),
        ("AL2023", [], RAID0 | {"devices": ["/dev/xvda"]}, "holds the operating system"),
        ("AL2023", [], RAID0 | {"devices": ["/dev/xvdq"]}, "is not in blockDeviceMappings"),
        ("AL2023", mappings(xvdb=5), RAID0 | {"stripes": 2}, "makes its own volumes"),
        ("AL2023", [mapping("xvdb", 5, snapshotID="snap-1")], RAID0, "is never striped"),
        ("Bottlerocket", mappings(xvde=5), RAID0, "use stripes, or use aggregate: External"),
        ("Bottlerocket", [mapping("xvda", 5, True)], {}, "keeps pods' data on /dev/xvdb"),
        ("Custom", mappings(xvdb=5), RAID0, "stripe there and use External"),
        ("Custom", [], {"perCPU": "1Gi"}, "needs kubelet's volume in blockDeviceMappings"),
    ],
)
def test_a_layout_that_cannot_work_is_refused(family, volumes, storage, cause):
    assert cause in the_fault(a_class(family, volumes, storage))


def test_a_bottlerocket_too_old_to_stripe_is_refused():
    def pinned(version):
        terms = [{"alias": f"bottlerocket@{version}"}]
        return a_class("Bottlerocket", mappings(xvdda=5), RAID0, amiSelectorTerms=terms)

    assert "needs Bottlerocket 1.51.0 or later" in the_fault(pinned("v1.50.0"))
    assert check_class(pinned("v1.51.0")) == []


@pytest.mark.parametrize(
    ("family", "own", "cause"),
    [
        ("AL2023", "[settings.kubernetes]\nmax-pods = 9", "Bottlerocket's TOML"),
        ("AL2023", "MIME-Version: 1.0\nContent-Type: multipart/mixed\n\nx", "not a well-formed"),
        ("AL2023", node_config("[oops"), "not one YAML document"),
        ("AL2023", node_config("{kubelet: {flags: [--kube-reserved=cpu=1]}}"), "kubeReserved"),
        ("AL2023", node_config("{kubelet: {config: {registerWithTaints: []}}}"), "NodePool"),
        ("AL2023", node_config("{kubelet: {config: {maxPods: 9}}}"), "keep one of the two"),
        ("AL2", node_config("{}"), "only AL2023 reads"),
        ("AL2", "#!/bin/bash\n/etc/eks/bootstrap.sh prod", "runs bootstrap.sh"),
        ("Bottlerocket", "#!/bin/bash\necho hello", "is not TOML"),
        ("Bottlerocket", "[kubernetes]\nmax-pods = 9", "outside [settings]"),
        ("Bottlerocket", "[settings.kubernetes.kube-reserved]\ncpu = 'lots'", "not a quantity"),
        ("Custom", "#" * 16385, "EC2 takes 16 KB"),
    ],
    ids=lambda value: value[:30],
)
def test_user_data_that_no_node_could_start_from_is_refused(family, own, cause):
    fault = the_fault(a_class(family, userData=own, kubelet={"maxPods": 20}))
    assert fault.startswith("spec.userData: ")
    assert cause in fault


def test_user_data_is_measured_with_all_that_is_added_to_it():
    own = "#!/bin/sh\n" + "#" * 11_000
    assert check_user_data(a_class(userData=own), [pool()]) == []
    striped = a_class(userData=own, storage=RAID0 | {"stripes": 2})
    ((field, cause),) = check_user_data(striped, [pool()])
    assert field == "spec.userData"
    assert "11010 of your own" in cause


def test_instance_store_that_only_user_data_sets_up_is_warned_of():
    own = node_config("{instance: {localStorage: {strategy: RAID0}}}")
    ((_, cause),) = disk_warnings(a_class(userData=own), [M5_LARGE])
    assert "instanceStorePolicy: RAID0" in cause


@pytest.mark.parametrize(
    ("family", "gib", "warned"), [("AL2023", 19, 1), ("AL2023", 20, 0), ("Bottlerocket", 2, 0)]
)
def test_a_root_volume_smaller_than_the_image_is_warned_of(family, gib, warned):
    assert len(disk_warnings(a_class(family, mappings(xvda=gib)), [M5_LARGE])) == warned
