"""How long urgent work takes on large clusters, on the sandbox with delays."""
