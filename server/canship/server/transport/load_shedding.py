"""Load shedding for the calls that are queued inside gRPC.

gRPC delivers one call per event loop iteration, and a fast call completes in that iteration. The
dispatcher therefore sees few calls in flight, whatever the queue length. Channelz reports it.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from grpc_channelz.v1.channelz import ChannelzServicer
from grpc_channelz.v1.channelz_pb2 import GetServerRequest, GetServersRequest

_CALLS_PER_SAMPLE = 256  # A sample costs about as much as one call.
_SAMPLE_TTL_SECONDS = 0.05  # The sampled calls may have been cancelled since.


class LoadShedder:
    """Monitors the gRPC server that this process created last."""

    def __init__(self, max_in_flight: int) -> None:
        self._server_request = GetServerRequest(server_id=_get_newest_server_id())
        self._max_in_flight = max_in_flight
        self._calls_until_sample = _CALLS_PER_SAMPLE
        self._excess_count = 0
        self._expires_at = 0.0
        # Open calls that do not count as load: streams, and calls whose request has not arrived.
        self.excluded_call_count = 0

    @contextmanager
    def exclude_call(self) -> Iterator[None]:
        self.excluded_call_count += 1
        try:
            yield
        finally:
            self.excluded_call_count -= 1

    def should_shed_call(self) -> bool:
        """Call once per RPC. The oldest calls are shed, since their deadlines are nearest."""
        self._calls_until_sample -= 1
        if self._calls_until_sample > 0 and self._excess_count <= 0:
            return False
        if self._calls_until_sample <= 0 or time.monotonic() > self._expires_at:
            calls = ChannelzServicer.GetServer(self._server_request, None).server.data
            open_count = calls.calls_started - calls.calls_succeeded - calls.calls_failed
            self._excess_count = open_count - self.excluded_call_count - self._max_in_flight
            self._calls_until_sample = _CALLS_PER_SAMPLE
            self._expires_at = time.monotonic() + _SAMPLE_TTL_SECONDS
        self._excess_count -= 1
        return self._excess_count >= 0


def _get_newest_server_id(start_id: int = 0) -> int:
    page = ChannelzServicer.GetServers(GetServersRequest(start_server_id=start_id), None)
    last_id: int = page.server[-1].ref.server_id
    return last_id if page.end else _get_newest_server_id(last_id)
