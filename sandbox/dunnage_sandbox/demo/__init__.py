"""Runs the real functions in the sandbox for `dunnage demo`, and shows what they do."""
