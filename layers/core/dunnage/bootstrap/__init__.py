"""User data for each AMI family. Pure."""
