"""Errors that reach the user as a message, never as a traceback."""


class ChaosError(Exception):
    """Its message names the cause, the place and the remedy."""

    exit_code = 3


class InputError(ChaosError):
    """Something that the user wrote or typed is wrong."""

    exit_code = 2


class StackError(ChaosError):
    """A program would not install, start or answer."""


class Interrupted(BaseException):
    """Ctrl-C or SIGTERM. Like KeyboardInterrupt, it passes through `except Exception`."""

    def __init__(self, signal_number: int) -> None:
        self.exit_code = 128 + signal_number
