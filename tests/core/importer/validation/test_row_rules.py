import pytest

from tests.support.importing import ORDERS_HEADER

BOM = "parent_sku,component_sku,quantity"


@pytest.mark.parametrize(
    ("table", "text", "expected_error"),
    [
        ("items", "sku,pack_size\nA,-1", "pack_size: out-of-range value '-1'; must be above 0"),
        ("items", "sku,min_lot\nA,-1", "min_lot: out-of-range value '-1'; must not be negative"),
        ("items", "sku,lead_time_days\nA,99999", "must be from 0 to 3,650"),
        ("items", "sku,lead_time_days\nA,1.5", "invalid integer '1.5'; expected a whole number"),
        ("items", "sku,procurement\nA,steal", "one of make, buy, transfer"),
        ("items", "sku,sellable\nA,maybe", "true or false"),
        ("items", f"sku\n{'A' * 201}", "at most 200 characters"),
        ("items", "sku,name\nA,x\0", "NUL"),
        ("items", "sku,name\nA,Seal\nA,Bolt", "row 3, column sku: duplicate key 'A'"),
        ("item_sites", "sku,site,from_site\nA,X,X", "must differ from site"),
        ("units", "sku,unit,base_quantity\nA,BOX,0", "must be above 0"),
        ("bom", f"{BOM}\nA,B,0", "must be above 0"),
        ("bom", f"{BOM}\nA,A,1", "must differ from parent_sku"),
        ("bom", f"{BOM},scrap_rate\nA,B,1,1", "must be below 1"),
        ("bom", f"{BOM},valid_from,valid_to\nA,B,1,2026-02-01,2026-01-31", "before valid_from"),
        ("routings", "sku,step,work_center,run_minutes\nA,1,W,-1", "must not be negative"),
        ("sites", "site,timezone\nX,Berlin", "IANA"),
        ("sites", "site,cutoff\nX,24:00", "time of day"),
        ("sites", "site,workdays\nX,S", "list of days"),
        ("restrictions", "sku,kind\nA,only_for", "exactly one of customer_id, segment, region"),
        ("restrictions", "sku,kind,segment,region\nA,only_for,S,R", "exactly one of"),
        ("receipts", "sku,quantity,due_on\nA,-1,2026-06-01", "must not be negative"),
        (
            "stock",
            "sku,on_hand,unit\nA,1,\nA,1,BOX",
            "row 3, column unit: SKU 'A' has no unit 'BOX'",
        ),
        ("orders", f"{ORDERS_HEADER}\n1,C,A,1,2026-06-02", "future date '2026-06-02'"),
        ("events", "customer_id,sku,kind,occurred_at\nC,A,view,2026-06-03", "future date"),
        ("reviews", "sku,text,written_at\nA,Good,2062-06-01", "future date"),
        ("bom", f"{BOM}\nA,B,1\nB,C,1\nC,A,1", "form a cycle: A > B > C > A"),
        ("substitutes", "sku,substitute_sku,kind\nA,B,supersedes\nB,A,supersedes", "form a cycle"),
    ],
)
def test_constraint_violation_is_rejected(importer, table, text, expected_error):
    assert expected_error in importer.get_error(customers="customer_id\nC\n", **{table: text})


def test_order_id_of_two_customers_is_rejected(importer):
    text = "order_id,customer_id,sku,quantity,ordered_at\n1,C,A,1,20260314\n1,,B,1,20260314"
    importer.import_tables(orders=text)
    message = importer.get_error(orders=f"{text}\n1,D,A,1,20260314")
    assert "row 4, column order_id: several customers for order '1'" in message
    importer.import_tables(
        orders=f"{text}\n1,D,A,1,20260314", mapping={"order_id": "customer_id || '/' || order_id"}
    )
    assert importer.read_rows("orders", "order_id") == ["1", "1", "C/1", "/1", "D/1"]
