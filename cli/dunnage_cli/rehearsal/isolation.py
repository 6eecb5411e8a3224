"""Keeps the commands that are typed in a sandbox from reaching real AWS or a real cluster.

The functions by which commands get their clients are replaced, so that no profile, credential or
kubeconfig is read. Should a command find another way, it can open no socket and start no program.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import NoReturn
from unittest.mock import patch

from dunnage.handlers.dependencies import Dependencies
from dunnage.kube.transport import Transport
from dunnage.model.clock import Clock
from dunnage_cli.failures import Failure, warn
from dunnage_cli.kube_context import KubeContext
from dunnage_cli.target import Target
from dunnage_sandbox.stack import Stack

_WAYS_OUT = ("socket.socket.__init__", "socket.getaddrinfo", "subprocess.Popen.__init__")


@contextmanager
def isolated(stack: Stack, clock: Clock) -> Iterator[None]:
    """Leads every command in the block to the simulated stack, and has it wait on `clock`."""
    account = stack.world.account

    def reach(target: Target) -> Dependencies:
        if target.region not in (None, account.region):
            raise Failure(f"the sandbox has only the region {account.region}, not {target.region}")
        if target.profile:
            warn("--profile is not used: the sandbox has one account, which is simulated")
        return replace(stack.operator(), clock=clock)

    def read_context(path: str | None, name: str | None) -> KubeContext:
        if path or name:
            warn("no kubeconfig is read: the sandbox has one cluster, which is simulated")
        return KubeContext(name or "sandbox", account.cluster.endpoint, "")

    def connect_kubeconfig(path: str | None = None, context: str | None = None) -> Transport:
        read_context(path, context)
        return stack.operator().kube(account.cluster)

    stand_ins: dict[str, Callable[..., object]] = {
        "dunnage_cli.deployment.reach": reach,
        "dunnage_cli.kube_context.read_context": read_context,
        "dunnage.kube.https.connect_kubeconfig": connect_kubeconfig,
        **dict.fromkeys(_WAYS_OUT, _refuse),
    }
    with ExitStack() as patches:
        patches.enter_context(patch.dict(os.environ))
        os.environ.pop("DUNNAGE_STACK", None)  # which names a real stack
        for name, stand_in in stand_ins.items():
            patches.enter_context(patch(name, stand_in))
        yield


def _refuse(*_: object, **__: object) -> NoReturn:
    raise Failure("the sandbox opens no connection and starts no program")
