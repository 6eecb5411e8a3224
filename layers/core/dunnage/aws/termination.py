"""Terminates instances in batches, so that one instance or zone that fails stops no other.

EC2 fails a whole TerminateInstances call for a fault of one instance or zone. A batch that fails
is therefore split, by zone or in halves, and sent again.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from botocore.exceptions import ReadTimeoutError

from dunnage.aws.calls import THROTTLING_CODES, call, http_status
from dunnage.aws.errors import AwsError

if TYPE_CHECKING:
    from types_boto3_ec2 import EC2Client

_IDS_PER_CALL = 500
_NOT_FOUND = "InvalidInstanceID.NotFound"
_CODES_OF_ONE_INSTANCE = (
    "IncorrectInstanceState",
    "InvalidInstanceID",
    "OperationNotPermitted",
    "UnauthorizedOperation",
    "UnsupportedOperation",
)
# A server error may mean that all of EC2 is down, and then halving only uses up the pass.
_MOST_HALVINGS_WITHOUT_SUCCESS = 8
_MOST_IDS_NAMED = 10


class TerminationError(AwsError):
    """EC2 did not confirm the termination of some instances. All the others were terminated.

    `failures` has the error for each such instance id, and `code` is that of the first.
    """

    def __init__(self, failures: Mapping[str, AwsError]) -> None:
        ids = sorted(failures)
        named = ", ".join(ids[:_MOST_IDS_NAMED])
        if len(ids) > _MOST_IDS_NAMED:
            named += f" and {len(ids) - _MOST_IDS_NAMED} more"
        first = failures[ids[0]]
        super().__init__(first.code, f"{first.message}; not terminated: {named}")
        self.failures = failures


def terminate_instances(ec2: EC2Client, ids: Collection[str], zones: Mapping[str, str]) -> None:
    """Terminates all the instances that it can, then raises `TerminationError` for the rest."""
    ordered = sorted(set(ids))
    batches: list[Sequence[str]] = [
        ordered[start : start + _IDS_PER_CALL] for start in range(0, len(ordered), _IDS_PER_CALL)
    ]
    failures: dict[str, AwsError] = {}
    halvings = 0
    while batches:
        batch = batches.pop(0)
        try:
            call(ec2.terminate_instances, InstanceIds=batch)
            halvings = 0
        except AwsError as error:
            can_halve = len(batch) > 1
            is_server_error = _is_server_error(error)
            timed_out = isinstance(error.__cause__, ReadTimeoutError)
            if can_halve and error.code.startswith(_CODES_OF_ONE_INSTANCE):
                batches[:0] = _halves(batch)
            elif (is_server_error or timed_out) and len(by_zone := _by_zone(batch, zones)) > 1:
                batches[:0] = by_zone
            elif can_halve and is_server_error and halvings < _MOST_HALVINGS_WITHOUT_SUCCESS:
                halvings += 1
                # A known zone's halves wait until the other zones have had their call.
                position = len(batches) if batch[0] in zones else 0
                batches[position:position] = _halves(batch)
            elif error.code != _NOT_FOUND:
                failures |= dict.fromkeys(batch, error)
    if failures:
        raise TerminationError(failures) from failures[min(failures)].__cause__


def _is_server_error(error: AwsError) -> bool:
    return (http_status(error) or 0) >= 500 and error.code not in THROTTLING_CODES


def _halves(ids: Sequence[str]) -> list[Sequence[str]]:
    return [ids[: len(ids) // 2], ids[len(ids) // 2 :]]


def _by_zone(ids: Sequence[str], zones: Mapping[str, str]) -> list[Sequence[str]]:
    groups: dict[str | None, list[str]] = {}
    for instance_id in ids:
        groups.setdefault(zones.get(instance_id), []).append(instance_id)
    return list(groups.values())
