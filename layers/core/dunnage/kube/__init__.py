"""The Kubernetes API. Raw JSON becomes model values here."""
