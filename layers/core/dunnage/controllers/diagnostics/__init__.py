"""What the reconciler tries for `dunnage doctor`: dry runs, and one real node."""
