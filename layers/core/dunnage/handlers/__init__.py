"""Lambda entry points: parse the event, wire the clients, call one controller."""
