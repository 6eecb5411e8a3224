"""Keeps a packing within the caps, capacity reservations, subnets and back-offs."""
