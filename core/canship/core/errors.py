"""Errors that the caller can fix or retry. A message gives the location, cause and remedy."""


class CanshipError(Exception):
    """Reported to the user without a traceback.

    `field` names the argument to correct. The command line replaces that name, if `message` has it
    in backticks, with its option, and otherwise prefixes the option.
    """

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class InvalidInputError(CanshipError):
    """A file, row, option or request is invalid, regardless of the stored state."""


class NotFoundError(CanshipError):
    """No record has the requested id."""


class ConflictError(CanshipError):
    """A request id was used before, with another payload."""


class FailedPreconditionError(CanshipError):
    """The request is well formed, but the current state forbids it."""


class UnavailableError(CanshipError):
    """The database, the disk or Triton failed. A retry with the same request id is safe."""


class ResourceExhaustedError(CanshipError):
    """Other calls hold the capacity that this one needs. A later retry can succeed."""
