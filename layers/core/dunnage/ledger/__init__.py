"""Reads and writes the DynamoDB table that holds all state and enforces the caps."""
