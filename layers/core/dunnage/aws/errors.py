"""The error that every AWS adapter raises."""


class AwsError(Exception):
    """A call to AWS that failed, or whose reply cannot be used.

    `code` is AWS's error code, the class name of the SDK's exception, or a code of our own.
    Callers branch on it. `message` is only for people to read.
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"
