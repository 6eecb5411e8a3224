"""The checks of `dunnage doctor`. None changes anything."""
