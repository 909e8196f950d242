"""One ERP order number belongs to one customer."""

import pytest

from canship.core.errors import FailedPreconditionError
from canship.v1 import promise_pb2 as api


@pytest.fixture
def plant(create_plant):
    return create_plant(customers="customer_id; C1; C2", stock="sku,on_hand; A,10")


@pytest.mark.parametrize("first_reference", [None, "", "SO-2"])
def test_confirm_rejects_other_customers_reference_until_release(plant, first_reference):
    owner_id = plant.confirm_promise("A=1", customer_id="C1", reference="SO-1")
    promise_id = plant.hold_order("A=1", customer_id="C2").promise_id
    if first_reference is not None:
        plant.call_rpc("Confirm", promise_id=promise_id, reference=first_reference)
    status = plant.call_rpc("Get", promise_id=promise_id).status
    with pytest.raises(
        FailedPreconditionError, match=f"'SO-1' belongs to customer 'C1' .promise {owner_id}"
    ):
        plant.call_rpc("Confirm", promise_id=promise_id, reference="SO-1 ")
    assert plant.call_rpc("Get", promise_id=promise_id).status == status
    plant.call_rpc("Release", promise_id=owner_id)
    assert (
        plant.call_rpc("Confirm", promise_id=promise_id, reference="SO-1").status.reference
        == "SO-1"
    )


def test_reference_is_shared_by_same_or_empty_customer(plant):
    for customer_id in ("", "C1", "C1", ""):
        plant.confirm_promise("A=1", customer_id=customer_id, reference="SO-1")
    assert len(plant.call_rpc("List", reference="SO-1").promises) == 4


def test_closed_promise_keeps_reference(plant):
    promise_id = plant.confirm_promise("A=1", customer_id="C1", reference="SO-1")
    plant.put_supply(stock="sku,on_hand; A,9", closed_promises=f"promise_id; {promise_id}")
    with pytest.raises(FailedPreconditionError, match="SO-1"):
        plant.confirm_promise("A=1", customer_id="C2", reference="SO-1")


def test_batched_confirms_detect_reference_conflict(plant):
    promise_ids = [plant.hold_order("A=1", customer_id=name).promise_id for name in ("C1", "C2")]
    requests = [
        plant.build_request("Confirm", promise_id=id_, reference="SO-1") for id_ in promise_ids
    ]
    outcomes = plant.send_concurrently("Confirm", requests)
    assert [*map(type, outcomes)] == [api.ConfirmResponse, FailedPreconditionError]
