"""The Odoo and ERPNext profiles, on tables with those ERPs' columns. Tryton has a system test."""

from pathlib import Path

import pytest

from canship.core.errors import InvalidInputError

SCRIPTS = Path(__file__).parents[3] / "fixtures" / "databases"
RECEIPT_COLUMNS = "sku,quantity,due_on,site,supply_order_id"
DEMAND_COLUMNS = "sku,quantity,due_on,reference,customer_id,supply_order_id"
ORDER_COLUMNS = "order_id,customer_id,sku,quantity,unit_price,status"


def load_erp(source, profile, **parameters):
    source.execute_sql((SCRIPTS / f"{profile}.sql").read_text())
    source.config |= {"profile": profile, "parameters": parameters}
    source.sync()
    return source.read_sorted_rows


def test_odoo(create_source):
    source = create_source("postgresql")
    read_rows = load_erp(source, "odoo", excluded_locations="WH/Blocked")
    assert read_rows("sites", "site,timezone") == ["WH,Asia/Tokyo"]
    assert read_rows("customers", "customer_id,name,region") == ["7,Acme,JP"]
    assert read_rows("items", "sku,unit,sellable,stocked,procurement,lead_time_days,min_lot") == [
        "KIT,Units,true,false,,,",
        "PAINT,kg,false,true,buy,,",
        "PUMP-RAW,Units,true,true,make,3,",
        "PUMP-RED,Units,true,true,make,3,",
        "SEAL,Units,true,true,buy,7,24",
        "id:3,Units,false,true,buy,7,24",
        "id:7,Units,true,false,,,",
    ]
    assert read_rows("bom", "parent_sku,component_sku,quantity,base_quantity") == [
        "KIT,PUMP-RED,1,1",
        "KIT,SEAL,3,1",
        "PUMP-RAW,SEAL,24,12",
        "PUMP-RED,PAINT,0.6,12",
        "PUMP-RED,SEAL,24,12",
    ]
    assert read_rows("routings", "sku,work_center,setup_minutes,run_minutes") == [
        "PUMP-RAW,Bench,15,10",
        "PUMP-RED,Bench,15,10",
    ]
    assert read_rows("work_centers", "work_center,minutes_per_day") == ["Bench,480"]
    assert read_rows("stock", "sku,on_hand,safety_stock") == ["PUMP-RED,5,", "SEAL,36,4"]
    assert read_rows("receipts", RECEIPT_COLUMNS) == [
        "PUMP-RED,12,2026-06-05,WH,MO1",
        "SEAL,48,2026-06-05,WH,P1",
    ]
    assert read_rows("demand", DEMAND_COLUMNS) == [
        "KIT,2,2026-06-05,S2,7,",
        "SEAL,24,2026-06-05,,,MO1",
        "SEAL,3,2026-06-05,S2,7,",
        "SEAL,7,2026-06-05,S2,7,",
    ]
    assert read_rows("load", "day,minutes,supply_order_id") == ["2026-06-03,100,MO1"]
    assert read_rows("orders", ORDER_COLUMNS) == [
        "S1,7,SEAL,12,2,confirmed",
        "S2,7,KIT,3,24,confirmed",
        "S2,7,SEAL,10,24,confirmed",
        "S4,7,PUMP-RED,1,24,cancelled",
    ]
    closed = read_rows("closed_promises", "reference,outcome,shipped_on")
    assert closed == ["S1,shipped,2026-01-09", "S4,cancelled,"]

    assert source.sync().tables["orders"].row_count == 0
    source.execute_sql(
        "UPDATE sale_order_line SET product_uom_qty = 0, write_date = now() WHERE id = 2"
    )
    assert source.sync().tables["orders"].row_count == 2
    assert "S2,7,SEAL,0,24,cancelled" in read_rows("orders", ORDER_COLUMNS)
    with pytest.raises(InvalidInputError, match="unknown location WH/Blokked"):
        source.sync(parameters={"excluded_locations": "WH/Output|WH/Blokked"})
    source.execute_sql(
        "UPDATE ir_module_module SET latest_version = '19.0.1.3';"
        "ALTER TABLE sale_order_line RENAME product_uom TO product_uom_id"
    )
    with pytest.raises(InvalidInputError, match=r"the database has version 19\.0"):
        source.sync()


def test_erpnext(create_source):
    source = create_source("mariadb")
    read_rows = load_erp(source, "erpnext", excluded_warehouses="Blocked - W")
    assert read_rows("sites", "site,timezone") == ["Works,Asia/Kolkata"]
    assert read_rows("customers", "customer_id,segment,region") == ["ACME,Commercial,India"]
    columns = "sku,sellable,stocked,divisible,procurement,lead_time_days,min_lot,safety_stock"
    assert read_rows("items", columns) == [
        "KIT,true,false,false,,,,",
        "LID,true,true,false,subcontract,5,,",
        "PAINT,false,true,true,buy,,,",
        "PUMP,true,true,false,make,,,",
        "SEAL,true,true,false,buy,7,24,4",
    ]
    assert read_rows("bom", "parent_sku,component_sku,quantity,base_quantity") == [
        "KIT,SEAL,3,1",
        "LID,PAINT,0.1,1",
        "PUMP,SEAL,12,6",
    ]
    assert read_rows("routings", "step,work_center,setup_minutes,run_minutes") == [
        "10,Bench,0,20",
        "20,Rig 1,45,0",
        "20,Rig 2,45,0",
    ]
    work_centers = read_rows("work_centers", "work_center,minutes_per_day")
    assert work_centers == ["Bench,900", "Rig 1,480", "Rig 2,480"]
    assert read_rows("stock", "sku,on_hand") == ["PUMP,5", "SEAL,36"]
    assert read_rows("receipts", RECEIPT_COLUMNS) == [
        "LID,10,2026-06-09,Works,SC-1",
        "PUMP,9,2026-06-04,Works,WO-1",
        "SEAL,48,2026-06-05,Works,PO-1",
    ]
    assert read_rows("demand", DEMAND_COLUMNS) == [
        "KIT,2,2026-06-05,SO-2,ACME,",
        "PAINT,1,2026-06-01,,,SC-1",
        "SEAL,18,2026-06-02,,,WO-1",
        "SEAL,24,2026-06-10,SO-2,ACME,",
    ]
    load = read_rows("load", "work_center,day,minutes")
    assert load == ["Bench,2026-06-02,180", "Rig 1,2026-06-04,45"]
    assert read_rows("orders", ORDER_COLUMNS) == [
        "SO-1,ACME,SEAL,12,2,confirmed",
        "SO-2,ACME,KIT,2,24,confirmed",
        "SO-2,ACME,SEAL,36,2,confirmed",
        "SO-4,ACME,PUMP,1,24,cancelled",
    ]
    closed = read_rows("closed_promises", "reference,outcome,shipped_on")
    assert closed == ["SO-1,shipped,2026-01-09", "SO-4,cancelled,"]

    assert source.sync().tables["orders"].row_count == 0
    source.execute_sql(
        "UPDATE `tabSales Order` SET status = 'Closed', modified = now() WHERE name = 'SO-2'"
    )
    assert source.sync().tables["closed_promises"].row_count == 1
    assert not any(read_rows("demand", "reference"))
    with pytest.raises(InvalidInputError, match="unknown warehouse"):
        source.sync(parameters={"excluded_warehouses": "WIP - W|Blokked - W"})
