"""The YAML that users write, as pydantic models."""
