"""Decides which nodes are removed, and what replaces them. docs/disruption.md has the rules."""
