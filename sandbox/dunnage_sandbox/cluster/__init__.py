"""A Kubernetes cluster in memory. It shares no code with the planner that it tests."""
