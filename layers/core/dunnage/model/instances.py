"""EC2 instances, as EC2 lists them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

_RECLAIMED_CODES = ("Server.SpotInstanceShutdown", "Server.SpotInstanceTermination")


@dataclass(frozen=True, slots=True)
class Instance:
    """An EC2 instance as DescribeInstances showed it, which may lag behind the truth."""

    id: str
    instance_type: str
    state: str  # pending, running, shutting-down, terminated, stopping or stopped
    zone: str
    subnet: str  # empty once terminated
    spot: bool
    launched_at: datetime
    image: str = ""
    reservation: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict, hash=False)
    state_reason: str = ""  # why EC2 stopped or ended it, for people to read
    state_reason_code: str = ""  # the same as EC2's code, such as Server.InternalError
    labels: Mapping[str, str] = field(default_factory=dict, hash=False)  # that its placement fixes

    @property
    def has_ended(self) -> bool:
        """Whether the instance is terminated. One that is shutting down or stopped is not."""
        return self.state == "terminated"

    @property
    def is_up(self) -> bool:
        """Whether the instance is starting or running."""
        return self.state in ("pending", "running")

    @property
    def was_reclaimed(self) -> bool:
        """Whether EC2 stopped or terminated the instance to take its spot capacity back."""
        return self.state_reason_code in _RECLAIMED_CODES
