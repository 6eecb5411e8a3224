"""Renders the user data of each AMI family, with no calls to AWS."""
