"""The script from real user data, on a real kernel."""

import hashlib
import os

import pytest

from dunnage.bootstrap.boot import Boot
from dunnage.bootstrap.user_data import user_data
from dunnage.model.disks import Disk
from dunnage.model.plan import KubeletSizing
from dunnage.model.resources import NOTHING
from tests.raid.guest import PACKAGES, Guest, blank_volume, missing_tools, run
from tests.storage.builders import CLUSTER, a_class, parts

pytestmark = pytest.mark.raid

MIB_BY_VOLUME = {"xvdb": 1024, "xvdc": 1024, "xvdd": 2048, "xvde": 3072}
DIRECTORIES = ("kubelet", "containerd", "pods")

REPORT = """
report() {
  say "$1.kubelet" "$(systemctl is-active kubelet)"
  say "$1.pid" "$(systemctl show --value -p MainPID kubelet)"
  for directory in /var/lib/kubelet /var/lib/containerd /var/log/pods; do
    say "$1.${directory##*/}-mounts" $(findmnt -nr -o FSTYPE,SOURCE "$directory")
  done
  say "$1.mib" $(df -m --output=size /var/lib/kubelet)
  say "$1.level" $(cat /sys/block/md*/md/level)
  say "$1.files" $(cat /var/lib/kubelet/kubeconfig /var/lib/kubelet/pod-data)
}
"""
FIRST_BOOT = """
systemctl start containerd
bash /user-data/array; say first.status $?
systemctl start kubelet
echo written-by-a-pod >/var/lib/kubelet/pod-data
report first
bash /user-data/array && /usr/local/sbin/dunnage-raid0 mount; say second.status $?
report second
"""
REBOOT = """
systemctl start kubelet
report reboot
"""
STOP_AND_START = """
systemctl stop dunnage-raid0
umount /var/lib/kubelet /var/lib/containerd /var/log/pods /var/lib/soci* /mnt/dunnage
udevadm control --stop-exec-queue
mdadm --stop --scan; say stopped.arrays $(ls -d /sys/block/md*/md/level)
udevadm control --exit
systemctl start kubelet
report restarted
"""
REFUSALS = """
for case in used root missing; do
  bash "/user-data/$case"; say "$case.status" $?
  systemctl reset-failed
  systemctl start kubelet
  report "$case"
done
"""


def script_for(*names):
    disk = Disk((), 0, 0, striped=tuple(f"/dev/{name}" for name in names))
    boot = Boot(CLUSTER, a_class(), {}, (), KubeletSizing(29, NOTHING), disk)
    return parts(user_data(boot))[0][1]


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.fixture(scope="module", autouse=True)
def _tools():
    if missing := missing_tools():
        message = f"THE RAID SCRIPT WAS NOT TESTED: no {', '.join(missing)}. Install {PACKAGES}"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(message)


@pytest.fixture(scope="module")
def life(tmp_path_factory):
    """What one node said over three boots."""
    folder = tmp_path_factory.mktemp("life")
    volumes = {name: blank_volume(folder / name, mib) for name, mib in MIB_BY_VOLUME.items()}
    bystander = {"xvdf": blank_volume(folder / "xvdf", 16)}
    files = {
        "user-data/array": script_for(*volumes),
        "var/lib/kubelet/kubeconfig": "from-the-image\n",
        "scenarios/first": REPORT + FIRST_BOOT,
        "scenarios/reboot": REPORT + REBOOT + STOP_AND_START,
        "scenarios/lost": REPORT + REBOOT.replace("reboot", "lost"),
    }
    guest = Guest(folder, files)
    said = guest.boot("first", volumes | bystander)
    said |= guest.boot("reboot", dict(reversed(volumes.items())))  # NVMe numbers change
    volumes.pop("xvdd")
    said |= guest.boot("lost", volumes)
    return said | {"bystander": bystander["xvdf"]}


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    """What a node said when given three arrays that must not be built."""
    folder = tmp_path_factory.mktemp("refusals")
    volumes = {name: blank_volume(folder / name, 16) for name in ("xvdb", "xvdc")}
    run("mkfs.ext4", "-qF", volumes["xvdc"])
    before = [digest(path) for path in volumes.values()]
    files = {
        "user-data/used": script_for("xvdb", "xvdc"),
        "user-data/root": script_for("xvdb", "xvda"),
        "user-data/missing": script_for("xvdb", "xvdz"),
        "scenarios/refusals": REPORT + REFUSALS,
    }
    said = Guest(folder, files).boot("refusals", volumes)
    return said | {"before": before, "after": [digest(path) for path in volumes.values()]}


@pytest.mark.parametrize("moment", ["first", "second", "reboot", "restarted"])
def test_kubelet_runs_on_the_array_with_its_files_intact(life, moment):
    assert life[f"{moment}.kubelet"] == "active"
    assert life[f"{moment}.level"] == "raid0"
    assert life[f"{moment}.files"] == "from-the-image written-by-a-pod"
    for directory in DIRECTORIES:
        kind, source = life[f"{moment}.{directory}-mounts"].split()  # mounted once
        assert (kind, source[:7]) == ("xfs", "/dev/md")


def test_members_of_mixed_sizes_all_count(life):
    total = sum(MIB_BY_VOLUME.values())
    assert 0.98 * total < int(life["first.mib"].split()[-1]) <= total


def test_a_second_run_succeeds_without_restarting_kubelet(life):
    assert life["first.status"] == life["second.status"] == "0"
    assert life["second.pid"] == life["first.pid"]


def test_the_script_assembles_the_array_itself_when_udev_has_not(life):
    assert life["stopped.arrays"] == ""
    assert life["restarted.level"] == "raid0"


def test_a_volume_that_was_not_named_stays_blank(life):
    assert life["bystander"].read_bytes().strip(b"\0") == b""


def test_a_disk_lost_over_a_reboot_holds_kubelet_back(life):
    assert life["lost.kubelet"] == "inactive"


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("missing", "/dev/xvdz did not appear"),
        ("used", "/dev/xvdc holds data"),
        ("root", "/dev/xvda holds data"),
    ],
)
def test_an_array_that_cannot_be_built_holds_kubelet_back_and_says_why(refusals, case, cause):
    assert refusals[f"{case}.status"] != "0"
    assert refusals[f"{case}.kubelet"] == "inactive"
    assert cause in refusals["console"]


def test_no_volume_is_written_to_when_one_has_data_or_is_missing(refusals):
    assert refusals["after"] == refusals["before"]
