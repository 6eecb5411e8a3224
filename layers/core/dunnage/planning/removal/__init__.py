"""Which nodes should go, and what takes their place."""
