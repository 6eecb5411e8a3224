"""The YAML that users write: its models, defaults and validation."""
