"""Maps exceptions to gRPC status codes, for every transport."""

import logging

from grpc import StatusCode

from canship.core import errors

_log = logging.getLogger(__name__)

_MAX_BYTES = 1_500  # gRPC sends the message, percent-encoded, in a header of limited size.
_CODES = {
    errors.InvalidInputError: StatusCode.INVALID_ARGUMENT,
    errors.NotFoundError: StatusCode.NOT_FOUND,
    errors.ConflictError: StatusCode.ALREADY_EXISTS,
    errors.FailedPreconditionError: StatusCode.FAILED_PRECONDITION,
    errors.ResourceExhaustedError: StatusCode.RESOURCE_EXHAUSTED,
    errors.UnavailableError: StatusCode.UNAVAILABLE,
}


class RpcStatusError(Exception):
    def __init__(self, code: StatusCode, message: str) -> None:
        self.code = code
        self.message = message.encode(errors="replace")[:_MAX_BYTES].decode(errors="ignore")
        super().__init__(self.message)


def convert_error(error: Exception, method_name: str) -> RpcStatusError:
    if isinstance(error, RpcStatusError):
        return error
    for error_type, code in _CODES.items():
        if isinstance(error, error_type):
            return RpcStatusError(code, str(error))
    _log.error("A call failed unexpectedly", exc_info=error, extra={"call": method_name})
    return RpcStatusError(StatusCode.INTERNAL, "Internal error. See the gateway's log.")
