"""The errors that the command line shows as a message rather than as a traceback."""


class UserError(Exception):
    """Something that the user can put right. The message names the cause and the way out."""


class Interrupted(KeyboardInterrupt):
    """Training saved and stopped on a signal."""

    def __init__(self, signal_number: int, message: str) -> None:
        super().__init__(message)
        self.signal_number = signal_number
