"""A QEMU guest made of this machine's Debian packages: a real kernel, systemd, udev and mdadm.

Its volumes are NVMe disks that udev links by name, as on Amazon Linux. kubelet and containerd are
units that do nothing, and the test's own script stands in for cloud-init.
"""

import re
import shutil
import struct
import subprocess
from pathlib import Path

PACKAGES = "qemu-system-x86 linux-image-cloud-amd64 systemd udev kmod mdadm xfsprogs e2fsprogs"
MIB = 2**20

_PATH = "/usr/sbin:/usr/bin"
_PROGRAMS = (
    "bash basename blkid cat cp df findmnt install ls mdadm mkdir mkfs.xfs modprobe mount "
    "mountpoint mv readlink rm sleep sync systemctl tee udevadm umount"
)
_SYSTEMD = Path("/usr/lib/systemd/systemd")
_DISK_ID = 0xD0_00_00_01

_IDLE = "[Service]\nExecStart=/usr/bin/sleep infinity\n"
_UNITS = {
    "sysinit.target": "[Unit]\nWants=udev.service\nAfter=udev.service\n",
    "basic.target": "[Unit]\nRequires=sysinit.target\nAfter=sysinit.target\n",
    "default.target": "[Unit]\nRequires=basic.target\nWants=scenario.service\n",
    "udev.service": (
        "[Unit]\nDefaultDependencies=no\n[Service]\nType=notify\n"
        "ExecStart=/usr/lib/systemd/systemd-udevd\n"
        "ExecStartPost=/usr/bin/udevadm trigger --action=add --subsystem-match=block\n"
    ),
    "containerd.service": _IDLE,
    "kubelet.service": "[Unit]\nRequires=containerd.service\nAfter=containerd.service\n" + _IDLE,
    "scenario.service": (
        "[Service]\nExecStart=/bin/bash /scenarios/run\nStandardOutput=tty\nTTYPath=/dev/console\n"
    ),
}
_RULES = (
    'KERNEL=="nvme*", ENV{DEVTYPE}=="disk", ATTRS{serial}=="?*", SYMLINK+="$attr{serial}", '
    'IMPORT{builtin}="blkid"\n'
)
_RUN = """
say() { echo "@@$1=${*:2}"; }
source "/scenarios/$SCENARIO"
say finished yes
sync
echo o >/proc/sysrq-trigger
"""


def missing_tools():
    names = ["qemu-system-x86_64", "mkfs.ext4", *_PROGRAMS.split()]
    missing = [name for name in names if not shutil.which(name, path=_PATH)]
    return missing + [
        name for name, found in (("kernel", _kernel()), ("systemd", _SYSTEMD.exists())) if not found
    ]


def run(*command):
    program = shutil.which(command[0], path=_PATH)
    done = subprocess.run([program, *command[1:]], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def blank_volume(path, mib):
    with path.open("wb") as file:
        file.truncate(mib * MIB)
    return path


class Guest:
    """One root disk, which keeps its contents from boot to boot."""

    def __init__(self, folder, files):
        tree = folder / "tree"
        _install_system(tree)
        for name, text in files.items():
            _write(tree / name, text)
        self.root = blank_volume(folder / "root.img", 129)
        with self.root.open("r+b") as file:  # one partition, which the kernel finds by its id
            file.seek(440)
            file.write(struct.pack("<I2x4xB3xII48xH", _DISK_ID, 0x83, 2048, 128 * 2048, 0xAA55))
        run("mkfs.ext4", "-qF", "-d", tree, "-E", f"offset={MIB}", self.root, "128M")

    def boot(self, scenario, volumes):
        """Runs /scenarios/<scenario> and returns what it said, with the console's whole text."""
        drives = []
        for name, path in {**volumes, "xvda": self.root}.items():
            drives += ["-drive", f"file={path},format=raw,if=none,cache=unsafe,id={name}"]
            drives += ["-device", f"nvme,drive={name},serial={name}"]
        options = (
            f"root=PARTUUID={_DISK_ID:08x}-01 rootwait rw init={_SYSTEMD} console=ttyS0 quiet "
            "panic=-1 mitigations=off cryptomgr.notests systemd.show_status=0 "
            f"systemd.setenv=SCENARIO={scenario} systemd.setenv=DUNNAGE_WAIT_SECONDS=5"
        )
        console = run(
            "qemu-system-x86_64",
            *("-accel", "tcg", "-m", "384", "-nic", "none", "-no-reboot", "-nodefaults"),
            *("-display", "none", "-serial", "stdio", "-kernel", _kernel(), "-append", options),
            *drives,
        )
        said = dict(re.findall(r"@@([\w.-]+)=(.*)", console))
        assert said.get("finished"), console
        return said | {"console": console}


def _kernel():
    return max(Path("/boot").glob("vmlinuz-*-cloud-amd64"), default=None)


def _install_system(tree):
    for folder in ("bin", "sbin", "lib", "lib64"):
        (tree / "usr" / folder).mkdir(parents=True)
        (tree / folder).symlink_to(f"usr/{folder}")
    for folder in ("dev", "proc", "sys", "run", "tmp"):
        (tree / folder).mkdir()

    programs = [shutil.which(name, path=_PATH) for name in _PROGRAMS.split()]
    programs += _SYSTEMD.parent.glob("systemd-executor")  # from systemd 255 on
    programs += [_SYSTEMD, _SYSTEMD.with_name("systemd-udevd")]
    libraries = re.findall(r"(/\S+) \(0x", run("ldd", *programs))
    release = _kernel().name.removeprefix("vmlinuz-")
    modules = run("modprobe", "-S", release, "--show-depends", "-a", "raid0", "xfs")
    indexes = Path("/lib/modules", release).glob("modules.*.bin")
    rules = Path("/usr/lib/udev/rules.d").glob("6?-md-raid-*.rules")
    for path in {*programs, *libraries, *re.findall(r"insmod (\S+)", modules), *indexes, *rules}:
        copy = tree / Path(path).relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)

    for name, text in _UNITS.items():
        _write(tree / "usr/lib/systemd/system" / name, text)
    _write(tree / "etc/udev/rules.d/50-volumes.rules", _RULES)
    _write(tree / "etc/os-release", "ID=test\n")
    _write(tree / "etc/machine-id", "1" * 32 + "\n")
    _write(tree / "scenarios/run", _RUN)


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
