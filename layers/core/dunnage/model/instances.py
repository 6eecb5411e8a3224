"""EC2 instances, as EC2 lists them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True, slots=True)
class Instance:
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
    state_reason: str = ""  # why EC2 stopped or ended it

    @property
    def has_ended(self) -> bool:
        return self.state == "terminated"

    @property
    def is_up(self) -> bool:
        return self.state in ("pending", "running")
