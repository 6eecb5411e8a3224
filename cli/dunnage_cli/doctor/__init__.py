"""The checks of `dunnage doctor`. Only the probe of `--launch` costs anything."""
