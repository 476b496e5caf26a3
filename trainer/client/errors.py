"""What the client raises."""

from trainer.client.text import printable


class Error(Exception):
    """The base of the client's errors."""

    def __str__(self) -> str:
        return printable(super().__str__())


class Refused(Error):
    """The server refused the request, and the message is its own."""

    def __init__(
        self, message: str, status: int = 400, errors: dict[str, list[str]] | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.errors = errors or {}
        """The messages by field, such as `training.lr`, if the input was invalid."""


class NoAnswer(Error):
    """The server was not reached, or cannot answer now."""


class Failed(Error):
    """What was waited for has failed. The message has the reason, and the user's own traceback."""
