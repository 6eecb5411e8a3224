"""Reading and validating what `-f` and `--catalog` name."""
