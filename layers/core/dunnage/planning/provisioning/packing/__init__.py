"""Solves vector bin packing by price. docs/optimiser.md describes the method."""
