"""The shell of `dunnage sandbox`, in which commands run against a simulated stack."""
