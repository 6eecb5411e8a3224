"""The DynamoDB table that makes caps hard."""
