"""DynamoDB in memory, for the calls that the ledger makes."""
