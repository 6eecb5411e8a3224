"""Benchmarks. Run each with `python -m benchmarks.<name>` from the root of the checkout."""
