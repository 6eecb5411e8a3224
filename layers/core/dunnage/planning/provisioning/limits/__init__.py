"""Keeping a packing within the caps, capacity reservations and subnets."""
