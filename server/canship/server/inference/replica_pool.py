"""One client for each Triton replica, so that each replica can fail independently.

gRPC's own load balancing skips a replica only when its connection drops, not when it hangs.
"""

import asyncio
import re
import socket
import time

from canship.core.errors import UnavailableError
from canship.core.settings.serving import TritonSettings
from canship.server.inference.triton_client import TritonClient

RESOLVE_INTERVAL_SECONDS = 5
_HOST_AND_PORT = re.compile(r"(?:dns:(?:///)?)?(?P<authority>(?P<host>[\w.-]+):(?P<port>\d+))")


class ReplicaPool:
    def __init__(self, settings: TritonSettings) -> None:
        self.timeout_seconds = settings.triton_timeout_seconds
        self._settings = settings
        self._clients: dict[str, TritonClient] = {}
        self._draining: set[asyncio.Task[None]] = set()
        self._next_resolve_time = 0.0

    async def get_clients(self) -> list[TritonClient]:
        """Return a client for each current replica. A DNS failure keeps the known replicas."""
        if not self._clients or time.monotonic() >= self._next_resolve_time:
            self._next_resolve_time = time.monotonic() + RESOLVE_INTERVAL_SECONDS
            target = self._settings.triton or ""
            try:
                async with asyncio.timeout(self.timeout_seconds + RESOLVE_INTERVAL_SECONDS):
                    self._update_clients(*await resolve_target(target))
            except (OSError, UnicodeError) as error:
                if not self._clients:
                    message = f"Cannot resolve triton={target!r}: {error!r}"
                    raise UnavailableError(message) from error
        return list(self._clients.values())

    async def close(self) -> None:
        for task in self._draining:
            task.cancel()
        await asyncio.gather(*self._draining, return_exceptions=True)
        for client in self._clients.values():
            await client.close()

    def _update_clients(self, targets: set[str], authority: str | None) -> None:
        for target in targets - self._clients.keys():
            self._clients[target] = TritonClient(self._settings, target, authority)
        for target in self._clients.keys() - targets:
            task = asyncio.create_task(self._clients.pop(target).drain_calls())
            self._draining.add(task)
            task.add_done_callback(self._draining.discard)


async def resolve_target(target: str) -> tuple[set[str], str | None]:
    """Split a gRPC target into one for each replica. Also return their TLS authority, if shared."""
    scheme, _, addresses = target.partition(":")
    if scheme in ("ipv4", "ipv6"):
        return {f"{scheme}:{address}" for address in addresses.split(",") if address}, None
    if not (match := _HOST_AND_PORT.fullmatch(target)):
        return {target}, None
    records = await asyncio.to_thread(
        socket.getaddrinfo, match["host"], None, type=socket.SOCK_STREAM
    )
    targets = {
        (f"ipv6:[{ip}]" if family == socket.AF_INET6 else f"ipv4:{ip}") + f":{match['port']}"
        for family, *_, (ip, *_) in records
    }
    return targets, match["authority"]
