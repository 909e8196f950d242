"""Once the ERP has placed the listed planned orders, none is listed again."""


def test_planned_order_of_backlog_does_not_displace_work_order(create_plant):
    """A placed order is the newest backlog, so it would lose the components again."""
    demand = "sku,quantity,due_on,supply_order_id; PUMP,10,@5,"
    plant = create_plant(
        items="sku,procurement,lead_time_days; PUMP,make,1; FAN,make,1; MOTOR,buy,20",
        bom="parent_sku,component_sku,quantity; PUMP,MOTOR,1; FAN,MOTOR,1",
        stock="sku,on_hand; PUMP,10; MOTOR,10",
        demand=demand,
    )
    work_order = {
        "receipts": "sku,quantity,due_on,supply_order_id; FAN,10,@4,WO1",
        "demand": f"{demand}; MOTOR,10,@3,WO1",
    }
    plant.put_supply(stock="sku,on_hand; PUMP,10; MOTOR,10", **work_order)
    plant.put_supply(stock="sku,on_hand; PUMP,0; MOTOR,10", **work_order)
    assert plant.get_atp("FAN", days=4) == [0, 0, 0, 10]
    assert sorted(plant.list_planned_orders()) == [("MOTOR", 10), ("PUMP", 10)]


def test_receipt_replaces_planned_order_of_late_line(create_plant):
    supply = {"stock": "sku,on_hand; SEAL,0", "demand": "sku,quantity,due_on; SEAL,3,@1"}
    plant = create_plant(items="sku,procurement,lead_time_days,min_lot; SEAL,buy,5,50", **supply)
    assert plant.list_planned_orders() == [("SEAL", 3)]
    plant.put_supply(**supply, receipts="sku,quantity,due_on; SEAL,50,@6")
    assert plant.list_planned_orders() == []


def test_placed_order_replaces_planned_order_of_backlog_before_late_promise(create_plant):
    backlog = "sku,quantity,due_on,supply_order_id; PUMP,10,@5,"
    plant = create_plant(
        items="sku,procurement,lead_time_days; PUMP,make,1; MOTOR,buy,20",
        bom="parent_sku,component_sku,quantity; PUMP,MOTOR,1",
        stock="sku,on_hand; PUMP,10; MOTOR,10",
        demand=backlog,
    )
    plant.confirm_promise("PUMP=10")
    plant.put_supply(stock="sku,on_hand; MOTOR,10", demand=backlog)
    plant.put_supply(
        stock="sku,on_hand; MOTOR,10",
        receipts="sku,quantity,due_on,supply_order_id; PUMP,10,@3,WO1",
        demand=f"{backlog}; MOTOR,10,@2,WO1",
    )
    listed = plant.list_all_pages("ListPlannedOrders", "orders")
    assert [entry.order.sku for entry in listed if not entry.promise_id] == []
