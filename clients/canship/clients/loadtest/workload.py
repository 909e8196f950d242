"""Random requests, generated from the gateway's own customers and their purchases."""

import random
from dataclasses import dataclass
from typing import Any, Self

from canship.clients.client import AsyncClient
from canship.v1 import directory_pb2, model_pb2, promise_pb2, recommendation_pb2

_WEIGHTS = {"Recommend": 55, "Check": 25, "ListSimilarItems": 5, "GetAvailability": 5, "Hold": 10}
_MAX_CUSTOMERS = 50
_MAX_LINES = 5
HOLD_SECONDS = 60  # Short, so that the holds of a killed test expire soon.
_LOWEST_PRIORITY = -1_000


class NoOrderHistoryError(Exception):
    """The gateway has no order history to generate requests from."""


@dataclass
class RequestGenerator:
    purchases: dict[str, list[promise_pb2.OrderLine]]  # By customer id.
    weights: dict[str, int]  # Relative frequency, by RPC method name.
    warnings: list[str]
    rng: random.Random

    @classmethod
    async def from_gateway(cls, client: AsyncClient, read_only: bool) -> Self:
        """Sample customers through `client`, and skip the methods that the gateway cannot serve.

        If `read_only`, also skip Hold. Raises `NoOrderHistoryError` if no customer has purchases.
        """
        rng = random.Random(0)
        first_page = directory_pb2.ListCustomersRequest(page_size=1_000)
        response = await client.directory.ListCustomers(first_page)
        customer_ids = [customer.customer_id for customer in response.customers]
        purchases = {}
        for customer_id in rng.sample(customer_ids, min(_MAX_CUSTOMERS, len(customer_ids))):
            request = directory_pb2.ListPurchasesRequest(customer_id=customer_id, page_size=30)
            if items := (await client.directory.ListPurchases(request)).purchases:
                purchases[customer_id] = [
                    promise_pb2.OrderLine(sku=item.sku, quantity=item.usual_quantity)
                    for item in items
                ]
        if not purchases:
            raise NoOrderHistoryError("The gateway has no customer with orders. Import orders.")
        generator = cls(purchases, dict(_WEIGHTS), [], rng)
        supply = (await client.promises.Check(generator._build_request("Check"))).supply
        if read_only:
            del generator.weights["Hold"]
        elif not supply.known or supply.stale:
            generator._skip_method("Hold", "the gateway has no recent supply snapshot")
        if not (await client.models.ListVersions(model_pb2.ListVersionsRequest())).live_version:
            generator._skip_method("ListSimilarItems", "no model is live")
        return generator

    def sample_request(self) -> tuple[str, Any]:
        """Return a random RPC method name and a request message for it."""
        [method] = self.rng.choices(list(self.weights), list(self.weights.values()))
        return method, self._build_request(method)

    def _skip_method(self, method: str, reason: str) -> None:
        del self.weights[method]
        self.warnings.append(f"{method} was skipped: {reason}.")

    def _build_request(self, method: str) -> Any:
        customer, purchased = self.rng.choice(list(self.purchases.items()))
        lines = self.rng.sample(purchased, min(self.rng.randint(1, _MAX_LINES), len(purchased)))
        match method:
            case "Recommend":
                task = self.rng.choices(("next", "complete", "new"), (6, 3, 1))[0]
                return recommendation_pb2.RecommendRequest(
                    customer_id=customer,
                    only_new=task == "new",
                    order_lines=lines if task == "complete" else None,
                )
            case "ListSimilarItems":
                return recommendation_pb2.ListSimilarItemsRequest(sku=lines[0].sku)
            case "GetAvailability":
                return promise_pb2.GetAvailabilityRequest(sku=lines[0].sku)
            case "Check":
                return promise_pb2.CheckRequest(customer_id=customer, lines=lines)
        return promise_pb2.HoldRequest(
            customer_id=customer, lines=lines, hold_seconds=HOLD_SECONDS, priority=_LOWEST_PRIORITY
        )
