"""A scheduled task that places the purchases and productions that canship's promises require."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date

from trytond.exceptions import UserError
from trytond.model import Model
from trytond.pool import Pool, PoolMeta
from trytond.transaction import Transaction

from canship.clients import Client
from canship.v1 import promise_pb2
from trytond_canship.gateway import connect_gateway, find_product, find_warehouse


class Cron(metaclass=PoolMeta):
    __name__ = "ir.cron"

    @classmethod
    def __setup__(cls) -> None:
        super().__setup__()
        cls.method.selection.append(
            ("canship.planned_orders|place_orders", "Place canship's Planned Orders")
        )


class PlannedOrders(Model):
    """canship's planned orders"""

    __name__ = "canship.planned_orders"

    @classmethod
    def place_orders(cls) -> None:
        """Place the orders for promises. Tryton's planning run proposes those for other demand.

        canship lists an order until a sync reports it. So each document's reference names its
        promise and the snapshot, and a promise's orders are placed only once for each snapshot.
        """
        orders_by_reference = defaultdict(list)
        with connect_gateway() as client:
            as_of = _read_snapshot_time(client)
            for needed in _list_planned_orders(client):
                if needed.origin == promise_pb2.PROMISE_ORIGIN_CANSHIP:
                    reference = f"canship {needed.promise_id} {as_of}"
                    orders_by_reference[reference].append(needed.order)
            if _read_snapshot_time(client) != as_of:
                return  # The list may mix two plans. The next run places them.
        models = [Pool().get(name) for name in ("purchase.purchase", "production")]
        for reference, orders in orders_by_reference.items():
            if not any(model.search([("reference", "=", reference)], limit=1) for model in models):
                for order in orders:
                    if order.kind == promise_pb2.SOURCE_KIND_PURCHASE:
                        _place_purchase(order, reference)
                    elif order.kind == promise_pb2.SOURCE_KIND_PRODUCTION:
                        _place_production(order, reference)


def _read_snapshot_time(client: Client) -> str:
    request = promise_pb2.ListWorkCenterLoadRequest(days=1, page_size=1)
    return client.promises.ListWorkCenterLoad(request).supply.as_of


def _list_planned_orders(client: Client) -> Iterator[promise_pb2.NeededOrder]:
    page_token = None
    while page_token != "":
        request = promise_pb2.ListPlannedOrdersRequest(page_token=page_token)
        page = client.promises.ListPlannedOrders(request)
        yield from page.orders
        page_token = page.next_page_token


def _place_purchase(order: promise_pb2.PlannedOrder, reference: str) -> None:
    pool, product = Pool(), find_product(order.sku)
    purchase_model = pool.get("purchase.purchase")
    company_id = Transaction().context["company"]
    supplier = next(product.product_suppliers_used(company=company_id), None)
    if supplier is None:
        raise UserError(f"canship: {product.rec_name} has no supplier.")
    purchase = purchase_model(**purchase_model.default_get(with_rec_name=False))
    purchase.party, purchase.lines = supplier.party, []
    purchase.on_change_party()
    purchase.reference = reference
    purchase.warehouse = find_warehouse(order.site)
    purchase.delivery_date = date.fromisoformat(order.ready_date)
    purchase.save()
    line = pool.get("purchase.line")(
        purchase=purchase,
        type="line",
        product=product,
        product_supplier=supplier,
        unit=product.default_uom,
        quantity=float(order.quantity),
    )
    line.on_change_product()
    line.on_change_quantity()
    if line.unit_price is None:
        raise UserError(f"canship: {product.rec_name} has no price at {supplier.party.rec_name}.")
    line.save()
    purchase_model.quote([purchase])
    purchase_model.confirm([purchase])


def _place_production(order: promise_pb2.PlannedOrder, reference: str) -> None:
    pool, product, warehouse = Pool(), find_product(order.sku), find_warehouse(order.site)
    production_model = pool.get("production")
    product_bom = next(each for each in product.boms if each.bom.active)
    # Tryton picks each operation's work center from among this one and its children.
    plants = pool.get("production.work.center").search(
        [("warehouse", "=", warehouse.id), ("parent", "=", None)], limit=1
    )
    production = production_model(
        company=Transaction().context["company"],
        type="assembly",
        reference=reference,
        warehouse=warehouse,
        location=warehouse.production_location,
        product=product,
        bom=product_bom.bom,
        routing=product_bom.routing,
        work_center=plants[0] if plants and product_bom.routing else None,
        unit=product.default_uom,
        quantity=float(order.quantity),
        planned_start_date=date.fromisoformat(order.start_date),
        planned_date=date.fromisoformat(order.ready_date),
    )
    production.explode_bom()
    production.save()
    production_model.wait(production_model.browse([production.id]))
