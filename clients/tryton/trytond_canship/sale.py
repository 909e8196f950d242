"""Order entry: a quotation gets its date from Check, and a confirmation calls Hold and Confirm."""

from datetime import date

from trytond.exceptions import UserError, UserWarning
from trytond.model import Model, ModelView, Workflow
from trytond.pool import Pool, PoolMeta

from canship.clients import Client
from canship.v1 import promise_pb2
from trytond_canship.gateway import connect_gateway, get_site, get_sku, is_configured


class Sale(metaclass=PoolMeta):
    __name__ = "sale.sale"

    @classmethod
    @ModelView.button
    @Workflow.transition("quotation")
    def quote(cls, sales: list["Sale"]) -> None:
        for sale, order in cls._list_canship_orders(sales):
            with connect_gateway() as client:
                sale._check_shipping_date(client, order)
        super().quote(sales)

    @classmethod
    @ModelView.button
    @Workflow.transition("confirmed")
    def confirm(cls, sales: list["Sale"]) -> None:
        holds = {}
        for sale, order in cls._list_canship_orders(sales):
            with connect_gateway() as client:
                accepted = sale._check_shipping_date(client, order)
                order["requested_date"] = sale.shipping_date.isoformat()
                hold = client.promises.Hold(promise_pb2.HoldRequest(**order, accepted=accepted))
            if not hold.promise_id:
                raise UserError(f"canship: the supply for {sale.rec_name} has just gone. Retry.")
            holds[sale] = hold.promise_id
        # Queued tasks run after the commit. If Tryton rolls back, the hold expires by itself.
        for sale, promise_id in holds.items():
            cls.__queue__.confirm_canship_promise([sale], promise_id)
        super().confirm(sales)

    @classmethod
    @ModelView.button
    @Workflow.transition("draft")
    def draft(cls, sales: list["Sale"]) -> None:
        """A sale that is confirmed but not yet processed has no moves, so no sync can free it."""
        for sale in sales if is_configured() else ():
            if sale.state == "confirmed":
                sale._release_canship_promises()
        super().draft(sales)

    @classmethod
    def confirm_canship_promise(cls, sales: list["Sale"], promise_id: str) -> None:
        for sale in sales:
            if sale.state in ("confirmed", "processing", "done"):
                request = promise_pb2.ConfirmRequest(
                    promise_id=promise_id,
                    request_id=f"tryton-confirm-{promise_id}",  # The queue may retry the task.
                    reference=sale.number,
                    accept_risk=True,  # The customer has the order confirmation already.
                )
                with connect_gateway() as client:
                    client.promises.Confirm(request)

    @classmethod
    def _list_canship_orders(cls, sales: list["Sale"]) -> list[tuple["Sale", dict]]:
        """Return each sale that ships goods, with the fields that Check and Hold share."""
        orders = [(sale, sale._build_canship_order()) for sale in sales if is_configured()]
        return [(sale, order) for sale, order in orders if order["lines"]]

    def _build_canship_order(self) -> dict:
        unit_model = Pool().get("product.uom")
        lines = []
        for line in self.lines:
            if line.type == "line" and line.movable and line.quantity > 0:
                unit = line.product.default_uom
                quantity = unit_model.compute_qty(line.unit, line.quantity, unit)
                lines.append(
                    promise_pb2.OrderLine(
                        line_id=str(line.id),
                        sku=get_sku(line.product),
                        quantity=f"{quantity:.{unit.digits}f}",
                    )
                )
        return {
            "customer_id": self.party.code,
            "lines": lines,
            "site": get_site(self.warehouse) if self.warehouse else "",
            "requested_date": self.shipping_date.isoformat() if self.shipping_date else "",
            "delivery": promise_pb2.DELIVERY_POLICY_ORDER,  # A sale has one shipping date.
        }

    def _check_shipping_date(self, client: Client, order: dict) -> list[promise_pb2.LinePromise]:
        """Set the shipping date to canship's answer. The user must accept a postponement."""
        lines = list(client.promises.Check(promise_pb2.CheckRequest(**order)).lines)
        if any(line.supply_unknown for line in lines):
            raise UserError("canship has no supply data yet. Run `canship sync`.")
        if not all(line.schedule for line in lines):
            causes = [
                line.constraint.message
                for line in lines
                if line.constraint.kind != promise_pb2.CONSTRAINT_KIND_OTHER_LINE
            ]
            raise UserError(f"canship cannot promise {self.rec_name}. {' '.join(causes)}")
        ship_date = max(date.fromisoformat(line.schedule[-1].ship_date) for line in lines)
        if self.shipping_date and self.shipping_date < ship_date:
            warning_model = Pool().get("res.user.warning")
            key = warning_model.format(f"canship_{ship_date}", [self])
            if warning_model.check(key):
                message = f"{self.rec_name} can ship on {ship_date}, not on {self.shipping_date}."
                raise UserWarning(key, message)
        if not self.shipping_date or self.shipping_date < ship_date:
            self.shipping_date = ship_date
            self.save()
        return lines

    def _release_canship_promises(self) -> None:
        request = promise_pb2.ListRequest(
            reference=self.number, state=promise_pb2.PROMISE_STATE_CONFIRMED
        )
        with connect_gateway() as client:
            for promise in client.promises.List(request).promises:
                client.promises.Release(promise_pb2.ReleaseRequest(promise_id=promise.promise_id))


class Line(metaclass=PoolMeta):
    __name__ = "sale.line"

    def get_move(self, shipment_type: str) -> Model | None:
        """Plan the move for the promised date.

        Tryton would use today for a product with no lead time, and a later day for a long one.
        """
        move = super().get_move(shipment_type)
        if move and shipment_type == "out" and self.sale.shipping_date and is_configured():
            today = Pool().get("ir.date").today()
            move.planned_date = move.origin_planned_date = max(self.sale.shipping_date, today)
        return move
