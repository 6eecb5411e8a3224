"""Turns whatever stops a command into a message and an exit status."""

from dunnage.aws.errors import AwsError
from dunnage.config.faults import InvalidConfig
from dunnage.kube.transport import KubeError
from dunnage_cli.terminal import complain, show
from dunnage_cli.wrapping import labelled

FAILED = 1
BAD_INPUT = 2


class Failure(Exception):  # noqa: N818
    """An error that ends a command, with a message that says what to do."""

    def __init__(self, message: str, status: int = FAILED) -> None:
        super().__init__(message)
        self.status = status


def report(error: Exception) -> int:
    """Prints what went wrong on standard error, and returns the exit status."""
    if isinstance(error, InvalidConfig):
        for fault in error.faults:
            complain(fault, warning=fault.warning)
        return BAD_INPUT
    if isinstance(error, Failure):
        _tell("error: ", error, "bold red")
        return error.status
    _tell("error: ", _described(error), "bold red")
    return FAILED


def warn(message: str) -> None:
    """Prints a warning on standard error, wrapped to an ordinary terminal."""
    _tell("warning: ", message, "yellow")


def _tell(label: str, message: object, style: str) -> None:
    show(labelled(label, message, len(label), style), stderr=True)


def _described(error: Exception) -> str:
    from botocore.exceptions import BotoCoreError, ClientError

    from dunnage.ledger.table import LedgerError

    if isinstance(error, KubeError):
        return f"Kubernetes: {error}"
    if isinstance(error, AwsError | BotoCoreError | ClientError):
        return f"AWS: {error}"
    if isinstance(error, LedgerError | OSError):
        return str(error)
    return f"a fault in Dunnage: {error!r}; set DUNNAGE_DEBUG=1 for a traceback to report"
