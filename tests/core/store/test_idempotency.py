from datetime import UTC, datetime

from canship.core.errors import ConflictError, InvalidInputError
from canship.core.store.idempotency import IdempotencyKey, IdempotentBatch

NOW = datetime(2027, 3, 1, tzinfo=UTC)
KEY, CONFLICTING_KEY = (IdempotencyKey.from_payload("r", payload) for payload in (b"7", b"8"))


def test_stored_reply_is_returned_and_other_payload_conflicts(any_store):
    with any_store.begin_write() as transaction:
        batch = IdempotentBatch(transaction, [KEY, KEY])
        assert batch.find_pending_indexes() == [0]
        assert batch.execute_once([b"first", b"second"].__getitem__, NOW) == [b"first"] * 2
    with any_store.begin_write() as transaction:
        batch = IdempotentBatch(transaction, [KEY, CONFLICTING_KEY])
        assert batch.find_pending_indexes() == []
        reply, error = batch.execute_once(lambda _: b"third", NOW)
    assert (reply, type(error)) == (b"first", ConflictError)


def test_failed_request_leaves_its_id_unused(store):
    def execute_request(index):
        if index == 0:
            raise InvalidInputError("invalid request")
        return b"reply"

    with store.begin_write() as transaction:
        batch = IdempotentBatch(transaction, [KEY, CONFLICTING_KEY])
        error, reply = batch.execute_once(execute_request, NOW)
    assert (type(error), reply) == (InvalidInputError, b"reply")
