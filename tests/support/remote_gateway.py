"""Calls to a gateway over gRPC."""

import grpc

from tests.support.gateway import RpcStubs
from tests.support.in_process_gateway import GatewayCalls


class RemoteGateway(GatewayCalls):
    def __init__(self, address):
        self._api = RpcStubs(address)

    def send_request(self, name, request):
        return getattr(self._api, name)(**{f.name: value for f, value in request.ListFields()})

    def reconnect(self):
        grpc.channel_ready_future(self._api.channel).result(120)

    def close(self):
        self._api.channel.close()
