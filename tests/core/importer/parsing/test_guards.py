import re
import shlex

import pytest

RECEIPT = "sku,quantity,due_on"
BOM = "parent_sku,component_sku,quantity"

# The table, its header, the unread column, rows in which it matters, and rows in which it does not.
CASES = [
    ("stock", "sku,on_hand", "Warehouse", "A,5,Stores|B,2,East", "A,5,Stores|B,2,Stores"),
    ("stock", "sku,on_hand", "LAGERORT", "A,5,01|A,2,02", "A,5,01|A,2,01"),
    ("stock", "sku,on_hand", "Almacén", "A,5,Cuarentena", "A,5,Central"),
    ("stock", "sku,on_hand", "Bin", "A,5,A1|A,2,QUARANTINE", "A,5,A1|A,2,B7"),
    ("stock", "sku,on_hand", "QC Hold", "A,5,No|A,2,Yes", "A,5,No|A,2,"),
    ("receipts", RECEIPT, "Qty Rcvd", "A,5,2026-06-05,2", "A,5,2026-06-05,0.00"),
    ("receipts", RECEIPT, "Still open", "A,5,2026-06-05,2", "A,5,2026-06-05,5"),
    ("receipts", RECEIPT, "Buying UoM", "A,5,2026-06-05,Box", "A,5,2026-06-05,EA"),
    ("receipts", RECEIPT, "Phase", "A,5,2026-06-05,ok|A,1,2026-06-05,DRAFT", "A,5,2026-06-05,ok"),
    ("receipts", RECEIPT, "Status", "A,5,2026-06-05,Z1|A,1,2026-06-05,Z2", "A,5,2026-06-05,Z1"),
    ("demand", "sku,quantity,Due", "Dispatch on", "A,5,2026-07-05,2026-06-05", "A,5,2026-07-05,"),
    ("bom", BOM, "Revision", "P,A,1,1|P,A,1,2", "P,A,1,1|Q,A,1,2"),
    ("bom", BOM, "Batch size", "P,A,1,50", "P,A,1,1.0"),
    ("bom", BOM, "Wastage", "P,A,1,5", "P,A,1,0"),
    ("bom", BOM, "Effective thru", "P,A,1,2026-01-31", "P,A,1,9999-12-31"),
    ("items", "sku", "Sales block", "A,X|B,", "A,|B,"),
    ("receipts", RECEIPT, "docstatus", "A,5,2026-06-05,1|A,1,2026-06-05,0", "A,5,2026-06-05,1"),
    ("items", "sku", "End of Life", "A,2020-01-31|B,", "A,2099-12-31|B,"),
    ("items", "sku", "Phase", "A,Obsolete|B,Mature", "A,New|B,Mature"),
]


def parse_printed_option(message):
    """Return the first --map or --where in `message` as `ImportOptions` keywords."""
    option, argument = shlex.split(re.search(r'--(map|where) ("(\\.|[^"])*"|\S+)', message)[0])
    name, _, sql = argument.partition("=")
    return {"mapping": {name: sql}} if option == "--map" else {"where": [argument]}


@pytest.mark.parametrize(("table", "header", "column", "unsafe_rows", "safe_rows"), CASES)
def test_unread_column_stops_import_only_if_it_can_matter(
    importer, table, header, column, unsafe_rows, safe_rows
):
    def build_files(rows):
        return {table: "\n".join([f"{header},{column}", *rows.split("|")])}

    importer.import_tables(items="sku,unit\nA,EA", units="sku,unit,base_quantity\nA,Box,4")
    importer.import_tables(**build_files(safe_rows), dry_run=True)
    message = importer.get_error(**build_files(unsafe_rows))
    assert re.search(rf"row \d, column `?{column}", message)
    importer.import_tables(**build_files(unsafe_rows), ignored_columns=[column], dry_run=True)

    # The printed option is accepted as it stands.
    importer.import_tables(**build_files(unsafe_rows), **parse_printed_option(message))


DAY = "2026-06-05"
ORDER = "order_id,customer_id,sku,quantity,ordered_at"
ROUTING = "sku,step,work_center,run_minutes"

# The table, its file, a column, and that column's values after the printed option is added.
OPTION_CASES = [
    ("stock", "sku,on_hand,Qty Blocked|A,10,4", "on_hand", "6"),
    ("stock", "sku,on_hand,Block Movement|A,10,|A,50,All", "on_hand", "10"),
    ("stock", "sku,on_hand,SOBKZ|A,10,|A,50,E", "on_hand", "10"),
    ("stock", "sku,on_hand,Nettable|A,10,Y|A,50,N", "on_hand", "10"),
    ("stock", "sku,on_hand,Owner|A,10,Own|A,50,Consignment", "on_hand", "10"),
    ("stock", "sku,on_hand,Branch|A,5,North|A,6,South", "on_hand", "5"),
    ("stock", "sku,on_hand,As of|A,5,31.01.2026|A,6,01.02.2026", "on_hand", "6"),
    ("demand", f"{RECEIPT},LFSTA|A,10,{DAY},A|A,5,{DAY},C", "quantity", "10"),
    ("stock", "sku,on_hand,Counted in|A,2,Box", "unit", "Box"),
    (
        "stock_history",
        "sku,day,on_hand,Warehouse|A,2026-01-05,5,1|A,2026-01-05,7,2",
        "on_hand",
        "5",
    ),
    ("receipts", f"{RECEIPT},Qty Rec'd,Bal Due|A,10,{DAY},6,4", "quantity", "4"),
    ("receipts", f"{RECEIPT},Bal Due,Qty Rec'd|A,10,{DAY},4,6", "quantity", "4"),
    ("receipts", f"{RECEIPT},% Received|A,10,{DAY},60", "quantity", "4"),
    ("receipts", f"{RECEIPT},Received Qty,Qty Cancelled|A,10,{DAY},6,1", "quantity", "3"),
    ("receipts", f"{RECEIPT},Fully received|A,10,{DAY},no|A,5,{DAY},yes", "quantity", "10"),
    ("receipts", f"{RECEIPT},Approved|A,10,{DAY},Y|A,5,{DAY},N", "quantity", "10"),
    ("receipts", f"{RECEIPT},Stat|A,10,{DAY},O|A,5,{DAY},C", "quantity", "10"),
    ("receipts", f"{RECEIPT},Revised Date|A,1,{DAY},2026-07-01", "due_on", "2026-07-01"),
    ("demand", f"{RECEIPT},Despatched|A,10,{DAY},6", "quantity", "4"),
    ("orders", f"{ORDER},IsQuote|1,C,A,1,2026-01-05,0|2,C,A,1,2026-01-05,1", "order_id", "1"),
    (
        "items",
        "sku,Disabled,End of Life|A,0,2099-12-31|B,0,2020-01-31|C,1,",
        "sellable",
        "true|false|false",
    ),
    ("items", "sku,Active,Sales block|A,1,|B,1,X|C,0,", "sellable", "true|false|false"),
    ("items", "sku,Item Status|A,A|B,D", "sellable", "true|false"),
    ("items", "sku,is_enabled|A,t|B,f", "sellable", "true|false"),
    ("items", "sku,Lead Time,Lead Time Unit|A,2,Weeks|B,3,Days", "lead_time_days", "14|3"),
    ("units", "sku,unit,base_quantity,Denominator|A,Box,24,2", "base_quantity", "12"),
    ("bom", f"{BOM},Per|P,A,50,100", "base_quantity", "100"),
    ("bom", f"{BOM},Shrink Factor|P,A,1,0.1", "scrap_rate", "0.1"),
    ("bom", f"{BOM},Waste|P,A,1,0.5|P,B,1,2", "scrap_rate", "0.005|0.02"),
    ("bom", f"{BOM},Yield Factor|P,A,1,0.8", "scrap_rate", "0.25"),
    ("bom", f"{BOM},Usage Probability|P,A,1,100|P,B,1,0", "component_sku", "A"),
    ("routings", f"{ROUTING},Per Qty|P,10,W,60,100", "run_minutes", "0.6"),
    ("routings", f"{ROUTING},Setup hrs|P,10,W,1,2", "setup_minutes", "120"),
    ("work_centers", "Work Center,Hours per Day,Machines|W,8,2", "minutes_per_day", "960"),
    ("load", f"work_center,day,minutes,Status|W,{DAY},6,Planned|W,{DAY},9,Done", "minutes", "6"),
    ("closed_promises", "reference,Status|S1,Shipped|S2,Open", "reference", "S1"),
]


@pytest.mark.parametrize(("table", "text", "column", "expected"), OPTION_CASES)
def test_printed_option_yields_correct_values(importer, table, text, column, expected):
    importer.import_tables(items="sku,unit\nA,EA", units="sku,unit,base_quantity\nA,Box,4")
    files = {table: text.replace("|", "\n")}
    importer.import_tables(**files, **parse_printed_option(importer.get_error(**files)))
    assert "|".join(importer.read_rows(table, column)) == expected


def test_printed_mapping_extends_the_given_mapping(importer):
    text = "sku,Stopped,Phase\nA,No,New\nB,Yes,New\nC,No,Obsolete"
    options = parse_printed_option(importer.get_error(items=text))
    options = parse_printed_option(importer.get_error(items=text, **options))
    importer.import_tables(items=text, **options)
    assert importer.read_rows("items", "sellable") == ["true", "false", "false"]


def test_printed_condition_lists_every_matching_value(importer):
    text = "sku,on_hand,Bin\nA,1,B1\n" + "\n".join(f"A,9,SCRAP {n}" for n in range(8))
    importer.import_tables(stock=text, **parse_printed_option(importer.get_error(stock=text)))
    assert importer.read_rows("stock", "on_hand") == ["1"]


@pytest.mark.parametrize(
    ("table", "text"),
    [
        ("stock", "sku,on_hand,Location\nA,1,A-01-02\nA,2,B-11-3"),
        ("receipts", f"{RECEIPT},Type,PO Code\nA,1,{DAY},PO,P1\nA,2,{DAY},WO,P2"),
        ("stock", "sku,on_hand,Owner,Block,Container\nA,1,Al,3,Box\nA,2,Bo,4,Pallet"),
        ("demand", f"{RECEIPT},Ship Complete,Customer Balance\nA,1,{DAY},Y,90\nA,2,{DAY},N,8"),
        ("orders", f"{ORDER},Quote,Doc Code\n1,C,A,1,2026-01-05,1,D1\n2,C,A,1,2026-01-05,2,D2"),
        ("orders", f"{ORDER},Order Type\n1,C,A,1,2026-01-05,Online\n2,C,A,1,2026-01-05,Phone"),
    ],
)
def test_harmless_column_needs_no_option(importer, table, text):
    importer.import_tables(**{table: text})
    assert len(importer.read_frame(table)) == 2


def test_warehouses_of_different_sites_need_no_option(importer):
    importer.import_tables(stock="sku,on_hand,site,Warehouse\nA,1,X,X1\nA,2,Y,Y1")
    assert importer.read_rows("stock", "site,on_hand") == ["X,1", "Y,2"]


def test_successive_bom_versions_need_no_option(importer):
    text = f"{BOM},Version,valid_from,valid_to\nP,A,1,1,,2026-03-31\nP,A,2,2,2026-04-01,"
    importer.import_tables(bom=text)
    assert importer.read_rows("bom", "quantity") == ["1", "2"]
    assert "column Version" in importer.get_error(bom=text.replace("2026-03-31", ""))


def test_mapping_does_not_account_for_other_columns(importer):
    text = "Item,Qty,Received Qty,Pending Qty,ETA\nA,10,4,6,2026-06-05"
    assert "column Received Qty" in importer.get_error(receipts=text, mapping={"quantity": "Qty"})
    importer.import_tables(receipts=text, mapping={"quantity": "Pending Qty"})
    assert importer.read_rows("receipts", "quantity") == ["6"]
