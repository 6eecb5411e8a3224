"""`dunnage demo`: the real functions at work in the sandbox, told as they go."""
