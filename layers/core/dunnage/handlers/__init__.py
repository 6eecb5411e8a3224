"""The Lambda handlers. Each parses its event, wires the clients and calls one controller."""
