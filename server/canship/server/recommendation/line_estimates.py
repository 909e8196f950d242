"""The quantity, its range and the price of one customer's lines."""

from collections.abc import Mapping

from canship.core.features.histories import CustomerHistories

# The quantity, its range and the unit price. A range or price that is unknown is 0.
LineEstimate = tuple[float, float, float, float]


class LineEstimator:
    def __init__(
        self,
        histories: CustomerHistories,
        customer_id: str,
        unmapped_prices: Mapping[str, float | None],
        list_prices: Mapping[str, float],
    ) -> None:
        """`unmapped_prices` are the customer's last prices of the SKUs that no history contains."""
        self._item_index, self._model = histories.id_maps.item_index, histories.quantity_model
        self._unmapped_prices, self._list_prices = unmapped_prices, list_prices
        self._rows: dict[int, int] = {}
        if history := histories.get_history(customer_id):
            self._rows = dict(zip(history.items.tolist(), range(len(history.items)), strict=True))
            self._estimates = history.estimates

    def estimate_line(self, sku: str, default_quantity: float) -> LineEstimate:
        """`default_quantity` applies if the model version has no estimate for `sku`."""
        item = self._item_index.get(sku, 0)
        if (row := self._rows.get(item)) is not None:
            quantity, low, high, price = self._estimates.item(row)
        else:
            price, quantity, low, high = self._unmapped_prices.get(sku), 0, 0, 0
            if item and self._model:
                quantity, low, high = self._model.items.estimates[item].tolist()
        return quantity or default_quantity, low, high, price or self._list_prices.get(sku, 0)
