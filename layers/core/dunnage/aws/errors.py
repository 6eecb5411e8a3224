"""The one error that the AWS adapters raise."""


class AwsError(Exception):
    """`code` is AWS's error code, the name of the SDK's exception, or one of our own."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"
