"""Paces calls to EC2 by the token buckets with which EC2 throttles them."""

from dataclasses import dataclass, field
from datetime import datetime


@dataclass
class TokenBucket:
    """A copy of one of EC2's token buckets, which starts full. One thread uses it."""

    size: float
    refill: float  # tokens a second
    _empty_at: float = float("-inf")  # when it held, or will hold, no token

    def wait_for(self, tokens: int, now: datetime) -> float:
        """Returns the seconds until the bucket holds this many tokens."""
        seconds = self._empty_at + min(tokens, self.size) / self.refill - now.timestamp()
        return seconds if seconds > 0.001 else 0.0

    def take(self, tokens: int, now: datetime) -> None:
        """Takes tokens for a call that is being made."""
        when_full = now.timestamp() - self.size / self.refill
        self._empty_at = max(self._empty_at, when_full) + tokens / self.refill

    def give_back(self, tokens: int) -> None:
        """Returns tokens that were taken and not used."""
        self._empty_at -= tokens / self.refill

    def empty(self, now: datetime) -> None:
        """Drops all tokens, because EC2 has shown that its own bucket has none."""
        self._empty_at = max(self._empty_at, now.timestamp())


@dataclass(frozen=True)
class RateLimits:
    """One invocation's share of EC2's default limits.

    EC2 allows a burst of 50 calls of each operation that changes something. Ten are left for calls
    that arrive closer together than they were sent, and for others in the account.
    """

    fleets: TokenBucket = field(default_factory=lambda: TokenBucket(40, 5))
    templates: TokenBucket = field(default_factory=lambda: TokenBucket(40, 5))
    instances: TokenBucket = field(default_factory=lambda: TokenBucket(1000, 2))
