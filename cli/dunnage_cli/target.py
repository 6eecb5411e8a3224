"""Defines the options that say which stack a command is about."""

import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from typing import Annotated, Any

from typer import Option


@dataclass(frozen=True, slots=True)
class Target:
    """The stack that a command is about, and the way to reach it and its cluster."""

    stack: Annotated[
        str, Option(envvar="DUNNAGE_STACK", metavar="NAME", help="The CloudFormation stack.")
    ] = "dunnage"
    region: Annotated[str | None, Option(metavar="NAME", help="The stack's AWS region.")] = None
    profile: Annotated[str | None, Option(metavar="NAME", help="The AWS profile to use.")] = None
    kubeconfig: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="Reach the cluster as kubectl does, not at the endpoint that EKS gives.",
        ),
    ] = None
    context: Annotated[
        str | None, Option(metavar="NAME", help="The same, with this context of the kubeconfig.")
    ] = None

    @property
    def names_a_stack(self) -> bool:
        """Whether `--stack` names a stack other than the default or `DUNNAGE_STACK`."""
        return self.stack != os.environ.get("DUNNAGE_STACK", Target().stack)

    @property
    def kubectl_options(self) -> list[str]:
        """The options that name a kubeconfig or a context, as kubectl takes them."""
        options = (("--kubeconfig", self.kubeconfig), ("--context", self.context))
        return [word for flag, value in options if value for word in (flag, value)]


def targeted(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command one option for each field of its `target` parameter."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        target = Target(**{field.name: arguments.pop(field.name) for field in fields(Target)})
        command(target=target, **arguments)

    declared = inspect.signature(command).parameters
    own = [parameter for name, parameter in declared.items() if name != "target"]
    shared = inspect.signature(Target).parameters.values()
    options = [option.replace(kind=option.KEYWORD_ONLY) for option in (*own, *shared)]
    run.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
    run.__annotations__ = {option.name: option.annotation for option in options}
    return run
