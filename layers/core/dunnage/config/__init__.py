"""The YAML that users write: its models, its defaults and its validation."""
