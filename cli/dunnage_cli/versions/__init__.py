"""Versions of the stored configuration: what the next would change, and whether it can work."""
