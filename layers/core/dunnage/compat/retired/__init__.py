"""Released code that the project itself has no more use for."""
