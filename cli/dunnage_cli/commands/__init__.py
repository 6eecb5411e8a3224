"""One module for each command of `dunnage`."""
