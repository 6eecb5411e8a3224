"""Time and memory of whole reconciler invocations on large clusters."""
