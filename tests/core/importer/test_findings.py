from datetime import timedelta

from canship.core.importer.findings import find_problems
from tests.support.importing import ORDERS_HEADER


def get_findings(importer, days_later=0):
    now = importer.settings.clock() + timedelta(days=days_later)
    with importer.store.begin_read() as transaction:
        findings = find_problems(transaction, now, importer.settings.max_supply_age_hours)
    return {finding.problem: finding.examples for finding in findings}


def format_orders_csv(*skus):
    return ORDERS_HEADER + "".join(f"\n1,C,{sku},1,2026-03-14" for sku in skus)


def test_valid_tables_have_no_findings(importer):
    assert get_findings(importer) == {}
    importer.import_tables(
        orders=format_orders_csv("A1", "B1", "FREIGHT", "COFFEE"),
        items="sku,name,stocked,procurement\nA1,Carriage clock,,make\n"
        "B1,Post box,,\nFREIGHT,,no,\nCOFFEE,,,",
        bom="parent_sku,component_sku,quantity\nA1,B1,2",
        stock="sku,on_hand\nB1,5",
    )
    assert get_findings(importer, days_later=1) == {}


def test_findings_report_id_problems_and_charge_skus(importer):
    importer.import_tables(
        orders=format_orders_csv("0017", "17", "POST", "X9"),
        items="sku,name\n17,\nPOST,\nX9,Shipping costs\nx9,",
        customers="customer_id,segment\nC,OEM\nNULL,oem",
    )
    similar = "ids that differ only in case, leading zeros, a final .0 or Unicode form"
    assert get_findings(importer) == {
        "1 SKU of orders missing from items": ["0017"],
        f"2 groups of SKU {similar}": ["0017 / 17", "X9 / x9"],
        f"1 group of segment {similar}": ["OEM / oem"],
        "2 SKUs of orders that may be postage or fees, not products": ["POST", "X9"],
        "1 customer named like no value": ["NULL"],
    }


def test_id_missing_from_multiple_tables_is_reported_once(importer):
    importer.import_tables(
        orders=format_orders_csv("A1", "B1"), items="sku\nA1", stock="sku,on_hand\nB1,1\nC1,2"
    )
    assert get_findings(importer) == {"2 SKUs of orders, stock missing from items": ["B1", "C1"]}


def test_findings_report_replenishment_gaps_and_stale_supply(importer):
    importer.import_tables(
        items="sku,procurement,lead_time_days,unit\nA,make,,EA\nB,buy,,\nC,buy,3,\nD,buy,,",
        item_sites="sku,site,procurement,lead_time_days\nC,X,transfer,\nD,X,,5",
        routings="sku,step,work_center,run_minutes\nA,1,Lathe,2",
        orders=f"{ORDERS_HEADER},unit\n1,C,A,1,2026-03-14,BOX",
        stock="sku,on_hand\nA,-1",
        receipts="sku,quantity,due_on\nB,1,2026-06-02",
    )
    assert get_findings(importer, days_later=2) == {
        "1 work center of routings missing from work_centers": ["Lathe"],
        "1 unit of orders with no conversion to a base unit": ["BOX of A"],
        "1 made item with no BOM": ["A"],
        "1 bought item with no lead_time_days": ["B"],
        "1 transferred item with no from_site": ["C"],
        "The stock is stale": ["the snapshot is from 2026-06-01T12:00:00Z, 48 hours ago"],
        "1 SKU with overdue receipts": ["B"],
        "1 SKU with negative stock": ["A"],
    }


def test_unusable_stock_and_incomplete_subcontracting_are_reported(importer):
    importer.import_tables(
        items="sku,stocked,unit,procurement\nSET,no,,\nPUMP,,pc,\nOIL,,l,\nCOATED,,,subcontract",
        bom="parent_sku,component_sku,quantity\nSET,PUMP,1",
        stock="sku,on_hand,expires_on\nSET,3,\nPUMP,4.5,\nOIL,2.5,2020-01-31\nPUMP,0,2020-01-31",
    )
    assert get_findings(importer) == {
        "1 subcontracted item with no BOM": ["COATED"],
        "1 subcontracted item with no lead_time_days": ["COATED"],
        "1 kit with stock or receipts, which are ignored": ["SET"],
        "1 SKU with expired stock": ["OIL"],
        "1 SKU promised in whole units, with fractional stock": ["PUMP"],
    }


def test_findings_report_erp_defaults_and_repeated_values(importer):
    importer.import_tables(
        items="sku,procurement,lead_time_days\nA,buy,5\nB,buy,0\nC,make,0",
        bom="parent_sku,component_sku,quantity\nA,B,1\nC,B,1",
        stock="sku,on_hand,safety_stock\nA,1,10\nA,2,10\nB,1,10\nB,2,\nC,1,0\nC,1,0",
        orders=format_orders_csv("A"),
    )
    importer.import_tables(orders=f"{ORDERS_HEADER}\n1,D,B,1,2026-03-14")
    assert get_findings(importer) == {
        "1 bought item with a BOM": ["A"],
        "1 bought item with a lead time of 0": ["B"],
        "1 SKU with the same safety stock on every bin": ["A"],
        "1 order with several customers": ["1"],
    }
