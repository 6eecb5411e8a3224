"""Models topology spread, pod affinity and anti-affinity, and host ports."""
