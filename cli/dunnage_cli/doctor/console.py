"""Reads the serial console of an instance, which is all that shows of a node that never joins."""

import re
from contextlib import suppress
from typing import Any

from dunnage.aws.calls import call
from dunnage.aws.errors import AwsError

_RAID_FAILURE = "dunnage-raid0: "  # how Dunnage's RAID script marks the line on which it gives up
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_LAST_LINES = 15


class Console:
    """The latest output that could be read. It is kept, as EC2 drops it when the instance ends."""

    def __init__(self, ec2: Any) -> None:
        self._ec2 = ec2
        self._lines: list[str] = []
        self._why_empty = "EC2 has no console output for it"

    def refresh(self, instance_id: str) -> None:
        """Reads the console again. A failure leaves the last reading in place."""
        try:
            text = self._output(instance_id)
        except AwsError as error:
            self._why_empty = f"you cannot read its console: {error}"
        else:
            lines = (line.rstrip() for line in _COLOUR.sub("", text).splitlines())
            self._lines = list(filter(None, lines)) or self._lines

    def last_lines(self) -> list[str]:
        """Returns the end of the output, or a line that says why there is none."""
        return self._lines[-_LAST_LINES:] or [f"({self._why_empty})"]

    def raid_failure(self) -> str:
        """Returns the words with which the RAID script gave up, or "" if it has not."""
        marked = (line.partition(_RAID_FAILURE)[2] for line in self._lines)
        return next(filter(None, marked), "")

    def _output(self, instance_id: str) -> str:
        read = self._ec2.get_console_output
        with suppress(AwsError):  # only Nitro instances have the latest output
            return str(call(read, InstanceId=instance_id, Latest=True).get("Output") or "")
        return str(call(read, InstanceId=instance_id).get("Output") or "")
