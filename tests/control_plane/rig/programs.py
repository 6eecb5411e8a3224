"""Fetches kube-apiserver, kube-scheduler, kube-controller-manager and etcd from conda-forge."""

import asyncio
import fcntl
from pathlib import Path

import rattler

VERSION = "1.34"
PREFIX = Path(__file__).parents[3] / ".cache" / "control-plane"


class UnavailableError(Exception):
    """The programs cannot be had here: no network, or no build for this platform."""


def programs() -> Path:
    """The folder that holds them. The first call installs them, in about ten seconds."""
    PREFIX.mkdir(parents=True, exist_ok=True)
    complete = PREFIX / f"complete-{VERSION}"
    with (PREFIX.parent / "control-plane.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # test workers start side by side
        if not complete.exists():
            try:
                asyncio.run(_install())
            except Exception as error:  # rattler's errors share no narrower base
                raise UnavailableError(f"cannot install Kubernetes {VERSION}: {error}") from error
            complete.touch()
    return PREFIX / "bin"


async def _install() -> None:
    packages = await rattler.solve(
        ["conda-forge"],
        [f"kubernetes-server {VERSION}.*", "etcd"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(packages, target_prefix=PREFIX, show_progress=False)
