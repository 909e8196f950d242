"""Operates Tryton as its users do. Runs in Tryton's environment, with one JSON call a line."""

import json
import sys
import traceback
from datetime import date, timedelta
from decimal import Decimal

from proteus import Model, Wizard
from proteus import config as proteus_config


def find_record(model_name, **values):
    (record,) = Model.get(model_name).find([(name, "=", value) for name, value in values.items()])
    return record


def create_record(model_name, **values):
    record = Model.get(model_name)()
    for name, value in values.items():
        setattr(record, name, value)
    record.save()
    return record


def find_product(code):
    return find_record("product.product", code=code)


def find_unit(symbol):
    return find_record("product.uom", symbol=symbol)


def find_location(code):
    return find_record("stock.location", code=code)


class Erp:
    def __init__(self, url):
        self._config = proteus_config.set_trytond(url)

    def set_today(self, day):
        from trytond.ir.date import Date

        Date.today = staticmethod(lambda timezone=None: date.fromisoformat(day))

    def set_gateway(self, address):
        from trytond import config

        if not config.has_section("canship"):
            config.add_section("canship")
        config.set("canship", "address", address)

    def create_company(self, name, timezone):
        currencies = Model.get("currency.currency").find()
        currency = (currencies or [create_record("currency.currency", name="Euro", code="EUR")])[0]
        party = create_record("party.party", name=name)
        company = create_record(
            "company.company", party=party, currency=currency, timezone=timezone
        )
        user_model = Model.get("res.user")
        user = user_model(self._config.user)
        if not user.company:
            user.companies.append(Model.get("company.company")(company.id))
            user.company = company
            user.save()
            self._config._context = user_model.get_preferences(True, {})
            for model_name in ("production.configuration", "purchase.configuration"):
                configuration = Model.get(model_name)(1)
                configuration.supply_period = timedelta(days=30)
                configuration.save()
            for model_name, field in (("sale", "sale"), ("purchase", "purchase")):
                configuration = Model.get(f"{model_name}.configuration")(1)
                setattr(configuration, f"{field}_invoice_method", "manual")
                configuration.save()

    def create_account_category(self):
        kind = create_record("account.account.type", name="Cost", statement="income", expense=True)
        account = create_record("account.account", name="Materials", type=kind)
        create_record("product.category", name="Goods", accounting=True, account_expense=account)

    def suspend_sale_processing(self):
        """Stand in for `sale_process_after`, which takes effect only with a queue worker."""
        self._config.pool.get("sale.sale").process = classmethod(lambda cls, sales: None)

    def create_party(self, code):
        create_record("party.party", name=code.title(), code=code)

    def create_product(self, code, unit="u", supplier=None, lead_days=None, **flags):
        template = create_record(
            "product.template",
            name=code.title(),
            code=code,
            default_uom=find_unit(unit),
            account_category=find_record("product.category", name="Goods"),
            list_price=Decimal(10),
            purchasable=bool(supplier),
            **{"type": "goods"} | flags,
        )
        if supplier:
            offer = create_record(
                "purchase.product_supplier",
                template=template,
                party=find_record("party.party", code=supplier),
                lead_time=timedelta(days=lead_days),
            )
            offer.prices.new(quantity=0, unit_price=Decimal(4))
            offer.save()

    def set_sale_lead_time(self, code, days):
        """Without one, Tryton plans the product's moves for today, whatever the sale says."""
        template = find_product(code).template
        template.lead_time = None if days is None else timedelta(days=days)
        template.save()

    def create_order_point(self, code, minimum):
        create_record(
            "stock.order_point",
            product=find_product(code),
            type="purchase",
            location=find_location("WH"),
            min_quantity=minimum,
            target_quantity=minimum,
        )

    def create_bom(self, name, quantity, inputs, is_phantom=False):
        """`inputs` are (code or phantom BOM, quantity, unit). `name` is the product's code."""
        bom = Model.get("production.bom")(name=name, phantom=is_phantom)
        if is_phantom:
            bom.phantom_unit, bom.phantom_quantity = find_unit("u"), quantity
        else:
            bom.outputs.new(product=find_product(name), quantity=quantity)
        for code, amount, unit in inputs:
            line = bom.inputs.new()
            if phantoms := Model.get("production.bom").find([("name", "=", code)]):
                line.phantom_bom = phantoms[0]
            else:
                line.product = find_product(code)
            line.unit, line.quantity = find_unit(unit), amount
        bom.save()
        if not is_phantom:
            product = find_product(name)
            product.boms.new(bom=bom)
            product.save()

    def create_routing(self, code, steps):
        """`steps` are (operation, work-center category)."""
        bom, warehouse = find_record("production.bom", name=code), find_location("WH")
        plant = create_record("production.work.center", name="Plant", warehouse=warehouse)
        routing = Model.get("production.routing")(name=code)
        routing.boms.append(bom)
        for name, category_name in steps:
            category = create_record("production.work.center.category", name=category_name)
            values = {"warehouse": warehouse, "parent": plant, "category": category}
            create_record("production.work.center", name=f"{category_name} 1", **values)
            values = {"name": name, "work_center_category": category}
            routing.steps.new(operation=create_record("production.routing.operation", **values))
        routing.save()
        product = find_product(code)
        product.boms[0].routing = routing
        product.save()

    def count_stock(self, quantities):
        inventory = Model.get("stock.inventory")(location=find_location("STO"))
        for code, quantity in quantities.items():
            inventory.lines.new(product=find_product(code), quantity=quantity)
        inventory.empty_quantity = "keep"
        inventory.click("confirm")

    def create_sale(self, customer, lines, shipping_date=None):
        """`lines` are (code, quantity, unit). Returns the id of the draft."""
        sale = Model.get("sale.sale")(party=find_record("party.party", code=customer))
        sale.shipping_date = shipping_date and date.fromisoformat(shipping_date)
        for code, quantity, unit in lines:
            line = sale.lines.new(product=find_product(code))
            line.unit, line.quantity = find_unit(unit), quantity
        sale.save()
        return sale.id

    def click_sale(self, sale_id, *buttons, accept_warnings=False):
        sale = Model.get("sale.sale")(sale_id)
        self._config.skip_warning = accept_warnings
        try:
            for button in buttons:
                sale.click(button)
        finally:
            self._config.skip_warning = False
        return {"number": sale.number, "state": sale.state, "shipping_date": sale.shipping_date}

    def ship_sale(self, sale_id, *buttons):
        (shipment,) = Model.get("sale.sale")(sale_id).shipments
        for button in buttons or ("assign_try", "pick", "pack", "do"):
            shipment.click(button)
        return shipment.state

    def create_purchase(self, supplier, code, quantity, delivery_date):
        purchase = Model.get("purchase.purchase")(party=find_record("party.party", code=supplier))
        purchase.delivery_date = date.fromisoformat(delivery_date)
        purchase.lines.new(product=find_product(code), quantity=quantity)
        purchase.click("quote")
        purchase.click("confirm")

    def postpone_purchase(self, number, day):
        (move,) = find_record("purchase.purchase", number=number).moves
        move.planned_date = date.fromisoformat(day)
        move.save()

    def receive_purchase(self, number, quantity=None):
        """Receive `quantity`, or all. Tryton creates a move for the rest."""
        purchase = find_record("purchase.purchase", number=number)
        (move,) = [each for each in purchase.moves if each.state == "draft"]
        shipment = Model.get("stock.shipment.in")(supplier=purchase.party)
        shipment.incoming_moves.append(Model.get("stock.move")(move.id))
        shipment.incoming_moves[0].quantity = quantity or move.quantity
        shipment.click("receive")
        shipment.click("do")

    def create_production(self, code, quantity, day):
        product = find_product(code)
        production = Model.get("production")(planned_date=date.fromisoformat(day), product=product)
        production.bom, production.routing = product.boms[0].bom, product.boms[0].routing
        production.work_center = find_record("production.work.center", name="Plant")
        production.quantity = quantity
        production.click("wait")

    def reschedule_production(self, number, start_day, end_day):
        production = find_record("production", number=number)
        production.click("draft")
        production.planned_date = date.fromisoformat(end_day)
        production.planned_start_date = date.fromisoformat(start_day)
        production.click("wait")

    def reschedule_shipment(self, sale_id, day):
        (shipment,) = Model.get("sale.sale")(sale_id).shipments
        shipment.click("draft")
        shipment.planned_date = date.fromisoformat(day)
        shipment.click("wait")

    def start_production(self, number):
        production = find_record("production", number=number)
        production.click("assign_try")
        production.click("run")
        return production.state

    def finish_production(self, number):
        production = find_record("production", number=number)
        for work in production.works:
            work.click("start")
            work.click("stop")
        production.reload()
        production.click("do")
        return production.state

    def run_planning(self):
        """Run Tryton's own planning, and return its requests as (code, quantity)."""
        self._config.skip_warning = True
        Wizard("stock.supply").execute("create_")
        self._config.skip_warning = False
        requests = Model.get("production").find([("state", "=", "request")])
        requests += Model.get("purchase.request").find([("state", "=", "draft")])
        return sorted((request.product.code, request.quantity) for request in requests)

    def place_planned_orders(self):
        """Run the module's scheduled task, and return all documents that it has placed."""
        task = Model.get("ir.cron")(method="canship.planned_orders|place_orders")
        task.interval_number, task.interval_type = 1, "hours"
        task.companies.extend(Model.get("company.company").find())
        task.click("run_once")
        domain = [("reference", "like", "canship %")]
        purchases = [
            ("purchase", each.number, line.product.code, line.quantity, each.delivery_date)
            for each in Model.get("purchase.purchase").find(domain)
            for line in each.lines
        ]
        productions = [
            ("production", each.number, each.product.code, each.quantity, each.planned_date)
            for each in Model.get("production").find(domain)
        ]
        return sorted(purchases + productions)

    def get_forecast(self, days):
        """Return, for each of `days`, Tryton's own forecast quantity of each stocked product."""
        model = Model.get("product.product")
        codes = {each.id: each.code for each in model.find([("type", "=", "goods")])}
        context = self._config.context | {"locations": [find_location("WH").id]}
        return {
            day: {
                codes[row["id"]]: row["forecast_quantity"]
                for row in model._proxy.read(
                    list(codes),
                    ["forecast_quantity"],
                    context | {"stock_date_end": date.fromisoformat(day)},
                )
            }
            for day in days
        }

    def list_request_moves(self):
        """Return the moves of production requests as (code, day, signed quantity)."""
        return [
            (move.product.code, move.planned_date, sign * move.internal_quantity)
            for request in Model.get("production").find([("state", "=", "request")])
            for sign, moves in ((-1, request.inputs), (1, request.outputs))
            for move in moves
        ]


def main():
    erp = Erp(sys.argv[1])
    for line in sys.stdin:
        name, arguments, keywords = json.loads(line)
        try:
            reply = {"result": getattr(erp, name)(*arguments, **keywords)}
        except Exception:
            reply = {"error": traceback.format_exc(limit=-8)}
        print(json.dumps(reply, default=str), flush=True)


if __name__ == "__main__":
    main()
