"""The payload that a request id identifies. Its digest is stored, so its bytes must not change."""

from google.protobuf.message import Message

from canship.core.store.idempotency import IdempotencyKey


def create_idempotency_key(request_id: str, request: Message) -> IdempotencyKey:
    payload = request.DESCRIPTOR.name.encode() + request.SerializeToString(deterministic=True)
    return IdempotencyKey.from_payload(request_id, payload)
