"""Cost over time, as pods come and go in the sandbox."""
