"""gRPC calls whose request stream the test controls."""

import queue

from grpc import StatusCode


class OpenCall:
    """Sends only what the test gives it. Closing `channel` cancels it."""

    def __init__(self, channel, path, token=None):
        self._messages = queue.SimpleQueue()
        metadata = [("authorization", f"Bearer {token}")] if token else []
        self.future = channel.stream_unary(path).future(
            iter(self._messages.get, None), timeout=90, metadata=metadata
        )
        self.future.add_done_callback(lambda _: self._messages.put(None))

    def send_message(self, message):
        self._messages.put(message.SerializeToString())

    def finish_call(self) -> StatusCode:
        self._messages.put(None)
        return self.future.code()
