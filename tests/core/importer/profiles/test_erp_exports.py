import pytest

from canship.core.importer.profiles.catalog import ProfileCatalog
from tests.support.importing import EXPORTS, ORDERS_HEADER


@pytest.mark.parametrize(
    ("name", "expected_skipped"),
    [
        ("clean.csv", {}),
        ("business_central.xlsx", {"not of type Item": 1}),
        ("dynamics.csv", {}),
        ("odoo.csv", {"no product": 1}),
        ("sap_list.txt", {"above the header": 2, "empty": 1, "total": 1}),
        ("sap_table.csv", {}),
    ],
)
def test_erp_export_matches_reference_rows(importer, name, expected_skipped):
    (report,) = importer.import_paths(EXPORTS / name).sources
    assert importer.export_csv("orders", ORDERS_HEADER) == (EXPORTS / "clean.csv").read_text(
        "utf-8"
    )
    assert (report.row_count, report.skipped) == (7, expected_skipped)


def test_part_column_does_not_override_item_number(importer):
    importer.import_tables(items="No.,Part,Description\nA,P1,Nut")
    assert importer.read_rows("items", "sku") == ["A"]


@pytest.mark.parametrize("table", ["receipts", "demand"])
def test_open_quantity_overrides_ordered_quantity(importer, table):
    importer.import_tables(
        **{table: "Item No.,Quantity,Outstanding Quantity,Due Date\nA,100,20,2026-06-14"}
    )
    assert importer.read_rows(table, "quantity") == ["20"]


@pytest.mark.parametrize(
    "text",
    [
        "Item Number,Material,Quantity,Due Date\n10,A,3,2026-06-14",
        "Item No.,Item Code,Quantity,Due Date\n1,A,3,2026-06-14",
        "sku,Ordered Qty,quantity,due_on\nA,9,3,2026-06-14",
    ],
)
def test_most_specific_header_is_read(importer, text):
    importer.import_tables(receipts=text)
    assert importer.read_rows("receipts", "sku,quantity") == ["A,3"]


def test_erpnext_item_headers_are_mapped(importer):
    header = "ID,Item Code,Default Unit of Measure,Maintain Stock,Lead Time in days"
    importer.import_tables(items=f"{header}\nA,A,Nos,0,5")
    assert importer.read_rows("items", "sku,unit,stocked,lead_time_days") == ["A,Nos,false,5"]


ORDER_LINE = "order_id,customer_id,sku,quantity,status"
RECEIPT = "sku,quantity,due_on,unit,supply_order_id"
DEMAND = "sku,quantity,due_on,unit,reference"
BOM = "parent_sku,component_sku,quantity,base_quantity,unit,scrap_rate"
ROUTING = "sku,step,work_center,run_minutes,setup_minutes"

# By profile: the table, an export, the stored columns, and the expected rows.
EXPORTS_BY_PROFILE = {
    "sap/sales_documents": (
        "demand",
        """
        VBELN;POSNR;AUART;MATNR;KWMENG;LFIMG;VRKME;MEINS;ABGRU;EDATU;WADAT;LGORT
        4711;10;TA;V;10,000;4,000;BOX;PC;;20260612;20260610;0001
        4711;20;TA;V;5,000;0,000;BOX;PC;02;20260612;20260610;0001
        2001;10;AG;V;99,000;0,000;PC;PC;;20260612;20260610;0001
        6001;10;RE;V;1,000;0,000;PC;PC;;20260612;20260610;0002
        """,
        DEMAND,
        ["V,6,2026-06-10,BOX,4711"],
    ),
    "sap/purchase_orders": (
        "receipts",
        """
        EBELN;EBELP;BSTYP;MATNR;MENGE;WEMNG;MEINS;UMREZ;UMREN;EINDT;LOEKZ;ELIKZ;RETPO
        45001;10;F;V;1.000,000;990,000;BOX;12;1;15.06.2026;;;
        45001;20;F;V;5,000;0,000;PC;1;1;15.06.2026;L;;
        45002;10;F;V;5,000;4,000;PC;1;1;15.06.2026;;X;
        45003;10;F;V;5,000;0,000;PC;1;1;15.06.2026;;;X
        46001;10;K;V;500,000;0,000;PC;1;1;15.06.2026;;;
        45004;10;F;V;7,000;0,000;PC;1;1;00.00.0000;;;
        """,
        RECEIPT,
        ["V,120,2026-06-15,,45001"],
    ),
    "sap/stock": (
        "stock",
        """
        Material;Werk;Lagerort;BME;Frei verwendbar;Gesperrt;In Qualitätsprüfung
        V;;0001;PC;1.250,000;30,000;4,000
        """,
        "sku,on_hand",
        ["V,1250"],
    ),
    "sap/plant_materials": (
        "item_sites",
        """
        MATNR,WERKS,BESKZ,SOBSL,PLIFZ,DZEIT,BSTMI,BSTMA,BSTRF
        A,1000,F,,14,0,50,0,0
        B,1000,E,,10,3,0,0,5
        C,1000,F,30,7,0,0,0,0
        """,
        "sku,procurement,lead_time_days,max_lot,lot_multiple",
        ["A,buy,14,,", "B,make,3,,5", "C,subcontract,7,,"],
    ),
    "sap/bom": (
        "bom",
        """
        MATNR;STLAL;BMENG;POSTP;IDNRK;MENGE;MEINS;AUSCH
        P;01;100,000;L;V;2,500;BOX;2,00
        P;01;100,000;T;;1,000;PC;0,00
        P;01;100,000;L;CHIPS;3,000-;PC;0,00
        """,
        BOM,
        ["P,V,2.5,100,BOX,0.02"],
    ),
    "generic/bom_list": (
        "bom",
        "Material,Component,Component quantity,Base quantity\nP,V,3,10",
        BOM,
        ["P,V,3,10,,"],
    ),
    "sap/units": (
        "units",
        "MATNR,MEINH,UMREZ,UMREN\nW,PAL,5,2",
        "sku,unit,base_quantity",
        ["W,PAL,2.5"],
    ),
    "sap/routings": (
        "routings",
        "MATNR,VORNR,ARBPL,BMSCH,VGW01,VGE01,VGW02,VGE02\nP,0010,SAW,100,15,MIN,2,H",
        ROUTING,
        ["P,10,SAW,1.2,15"],
    ),
    "business_central/document_lines": (
        "orders",
        """
        Belegart;Belegnr.;Verk. an Deb.-Nr.;Art;Nr.;Menge;Auftragsdatum
        Auftrag;S1;C1;Artikel;A;2;14.03.2026
        Auftrag;S1;C1;Sachkonto;8400;1;14.03.2026
        Auftrag;S1;C1;;TEXT;;14.03.2026
        Rahmenauftrag;S2;C1;Artikel;A;900;14.03.2026
        Reklamation;S3;C1;Artikel;A;1;15.03.2026
        """,
        ORDER_LINE,
        ["S1,C1,A,2,", "S3,C1,A,-1,"],
    ),
    "business_central/sales_lines": (
        "demand",
        "Document Type,Document No.,Type,No.,Location Code,Quantity,Unit of Measure Code,"
        "Outstanding Quantity,Outstanding Qty. (Base),Quantity Shipped,Shipment Date,Due Date,"
        "Drop Shipment\n"
        "Order,S1,Item,V,MAIN,5,BOX,2,24,3,6/14/2026,7/14/2026,No\n"
        "Order,S2,Item,V,,5,BOX,5,60,0,6/14/2026,7/14/2026,Yes\n"
        "Blanket Order,S3,Item,V,EAST,5,BOX,5,60,0,6/14/2026,7/14/2026,No",
        DEMAND,
        ["V,24,2026-06-14,,S1"],
    ),
    "business_central/purchase_lines": (
        "receipts",
        """
        DOCUMENT TYPE,DOCUMENT NO.,TYPE,NO.,OUTSTANDING QUANTITY,EXPECTED RECEIPT DATE
        ORDER,P1,ITEM,V,10,2026-06-05
        QUOTE,P2,ITEM,V,500,2026-06-05
        RETURN ORDER,P3,ITEM,V,4,2026-06-05
        ORDER,P1,G/L ACCOUNT,8210,1,2026-06-05
        """,
        RECEIPT,
        ["V,10,2026-06-05,,P1"],
    ),
    "business_central/typed_lines": (
        "receipts",
        "Type,No.,Quantity,Quantity Received,Due Date\nItem,V,5,7,2026-06-05\nResource,R,1,0,",
        RECEIPT,
        ["V,0,2026-06-05,,"],
    ),
    "business_central/item_ledger": (
        "stock",
        """
        Entry Type,Item No.,Quantity,Remaining Quantity,Unit of Measure Code
        Purchase,V,120,20,BOX
        Sale,V,-100,0,PC
        """,
        "sku,on_hand,unit",
        ["V,20,", "V,0,"],
    ),
    "business_central/item_inventory": (
        "stock",
        "No.,Inventory,Blocked\nV,4,Yes",
        "sku,on_hand",
        ["V,4"],
    ),
    "business_central/items": (
        "items",
        """
        No.,Type,Replenishment System,Lead Time Calculation,Order Multiple,Blocked,Sales Blocked
        A,Inventory,Purchase,1W+2D,0,No,No
        B,Inventory,Prod. Order,,5,No,Yes
        C,Service,Purchase,<1M>,0,Yes,No
        """,
        "sku,stocked,procurement,lead_time_days,lot_multiple,sellable",
        ["A,true,buy,9,,true", "B,true,make,,5,false", "C,false,buy,30,,false"],
    ),
    "business_central/item_units": (
        "units",
        "Item No.,Code,Qty. per Unit of Measure\nW,PAL,48",
        "sku,unit,base_quantity",
        ["W,PAL,48"],
    ),
    "business_central/bom": (
        "bom",
        """
        Production BOM No.,Version Code,Type,No.,Quantity per,Quantity,Scrap %,Ending Date
        P,,Item,V,2,2,5,
        P,,Production BOM,SUB,1,1,0,2026-12-31
        """,
        f"{BOM},valid_to",
        ["P,V,2,,,0.05,", "P,SUB,1,,,0,2026-12-31"],
    ),
    "business_central/routings": (
        "routings",
        "Routing No.,Operation No.,Type,No.,Setup Time,Setup Time Unit of Meas. Code,Run Time,"
        "Run Time Unit of Meas. Code,Lot Size\nP,10,Work Center,100,0.5,HOURS,12,MINUTES,0",
        ROUTING,
        ["P,10,100,12,30"],
    ),
    "dynamics/sales_order_lines": (
        "demand",
        "SALESORDERNUMBER,ITEMNUMBER,ORDEREDSALESQUANTITY,SALESUNITSYMBOL,SALESORDERLINESTATUS,"
        "REQUESTEDSHIPPINGDATE,CONFIRMEDSHIPPINGDATE,SHIPPINGWAREHOUSEID\n"
        "S1,V,2,box,Backorder,2026-06-05 00:00:00,2026-06-09 00:00:00,11\n"
        "S2,V,3,ea,Backorder,2026-06-05 00:00:00,1900-01-01 00:00:00,11\n"
        "S3,V,4,ea,Invoiced,2026-06-05 00:00:00,1900-01-01 00:00:00,12",
        DEMAND,
        ["V,2,2026-06-09,BOX,S1", "V,3,2026-06-05,,S2"],
    ),
    "dynamics/purchase_order_lines": (
        "receipts",
        "PURCHASEORDERNUMBER,ITEMNUMBER,ORDEREDPURCHASEQUANTITY,PURCHASEUNITSYMBOL,"
        "PURCHASEORDERLINESTATUS,REQUESTEDDELIVERYDATE\n"
        "P1,V,2,BOX,Backorder,2026-06-05\nP2,V,9,BOX,Received,2026-06-05",
        RECEIPT,
        ["V,2,2026-06-05,BOX,P1"],
    ),
    "dynamics/on_hand": (
        "stock",
        "ItemNumber,InventoryWarehouseId,OnHandQuantity,AvailableOnHandQuantity\nV,11,8,5",
        "sku,on_hand",
        ["V,8"],
    ),
    "dynamics/released_products": (
        "items",
        "ITEMNUMBER,SEARCHNAME,INVENTORYUNITSYMBOL,SALESUNITSYMBOL,PRODUCTTYPE\nA,Nut,ea,box,Item",
        "sku,name,unit,stocked",
        ["A,Nut,ea,true"],
    ),
    "dynamics/bom": (
        "bom",
        "MANUFACTUREDITEMNUMBER,BOMID,LINETYPE,ITEMNUMBER,QUANTITY,QUANTITYDENOMINATOR,"
        "PRODUCTUNITSYMBOL,VARIABLESCRAPPERCENTAGE\nP,B1,Item,V,1,40,BOX,10",
        BOM,
        ["P,V,1,40,BOX,0.1"],
    ),
    "odoo/purchase_orders": (
        "receipts",
        "Order Reference,Status,Expected Arrival,Order Lines/Product,Order Lines/Quantity,"
        "Order Lines/Received Qty\n"
        "P1,Purchase Order,2026-06-05 10:00:00,[V] Valve,10.0,4.0\n,,,[W] Washer,3.0,0.0\n"
        "P2,RFQ Sent,2026-06-06 10:00:00,[V] Valve,50.0,0.0\n,,,[W] Washer,50.0,0.0",
        RECEIPT,
        ["V,6,2026-06-05,,P1", "W,3,2026-06-05,,P1"],
    ),
    "odoo/sales_orders": (
        "demand",
        "Order Reference,Status,Delivery Date,Expected Date,Order Lines/Product,"
        "Order Lines/Quantity,Order Lines/Delivery Quantity\n"
        "S1,done,,2026-06-05,[V] Valve,10,4\nS2,sent,2026-06-09,2026-06-05,[V] Valve,5,0",
        DEMAND,
        ["V,6,2026-06-05,,S1"],
    ),
    "odoo/sales_history": (
        "orders",
        """
        Order Reference,Customer,Order Date,Status,Order Lines/Product,Order Lines/Quantity
        S1,C1,2026-03-14,Quotation Sent,[A] Nut,9
        ,,,,[B] Bolt,9
        S2,C1,2026-03-14,Sales Order,[A] Nut,1
        ,,,,[B] Bolt,2
        """,
        ORDER_LINE,
        ["S2,C1,A,1,sales order", "S2,C1,B,2,sales order"],
    ),
    "odoo/products": (
        "items",
        """
        Internal Reference,Name,Routes,Can be Sold,Active,Product Type
        A,Nut,"Buy,Replenish on Order (MTO)",True,True,Goods
        B,Frame,Manufacture,,True,Goods
        """,
        "sku,name,procurement,sellable",
        ["A,Nut,buy,true", "B,Frame,make,false"],
    ),
    "odoo/bom": (
        "bom",
        "Product,Quantity,Unit of Measure,BoM Lines/Component,BoM Lines/Quantity,"
        "By-products/By-product\n"
        "[P] Pump,2,Units,[V] Valve,4,[X] Chips\n,,,[W] Washer,3,\n[Q] Kit,1,Units,[V] Valve,1,",
        BOM,
        ["P,V,4,2,,", "P,W,3,2,,", "Q,V,1,1,,"],
    ),
    "odoo/operations": (
        "routings",
        """
        Product,Quantity,Operations/Work Center,Operations/Manual Duration
        [P] Pump,10,Saw,30
        ,,Lathe,5
        """,
        ROUTING,
        ["P,1,Saw,3,", "P,2,Lathe,0.5,"],
    ),
    "erpnext/sales_history": (
        "orders",
        """
        ID,Customer,Date,Status,Item Code (Items),Quantity (Items)
        SO-1,C1,2026-03-14,Draft,A,1
        ,,,,B,1
        SO-2,C1,2026-03-14,To Bill,A,2
        """,
        ORDER_LINE,
        ["SO-2,C1,A,2,to bill"],
    ),
    "erpnext/sales_orders": (
        "demand",
        "ID,Status,Item Code (Items),Quantity (Items),Delivered Qty (Items),UOM (Items),"
        "Delivery Date (Items)\n"
        "SO-1,Closed,V,9,1,BOX,2026-06-05\n,,V,9,0,BOX,2026-06-06\n"
        "SO-2,To Deliver and Bill,V,3,1,BOX,2026-06-05\n,,V,1,0,Nos,2026-06-06",
        DEMAND,
        ["V,2,2026-06-05,BOX,SO-2", "V,1,2026-06-06,,SO-2"],
    ),
    "erpnext/sales_order_analysis": (
        "demand",
        "Date,Sales Order,Status,Item Code,Qty,Delivered Qty,Qty to Deliver,Billed Qty,"
        "Amount Delivered,Delivery Date,Delay (in Days),Warehouse\n"
        "2026-05-01,SO-1,To Deliver,V,9,4,5,9,40,2026-06-05,3,Stores - AC",
        DEMAND,
        ["V,5,2026-06-05,,SO-1"],
    ),
    "erpnext/purchase_orders": (
        "receipts",
        "ID,Status,Item Code (Items),Quantity (Items),Received Qty (Items),UOM (Items),"
        "UOM Conversion Factor (Items),Required By (Items)\n"
        "PO-1,To Receive and Bill,V,3,1,Crate,50,2026-06-05\nPO-2,On Hold,V,3,0,Nos,1,2026-06-05",
        RECEIPT,
        ["V,100,2026-06-05,,PO-1"],
    ),
    "erpnext/stock": (
        "stock",
        "Item Code,Warehouse,Actual Qty,Reserved Qty,Projected Qty\nV,Stores - AC,5,2,3",
        "sku,on_hand",
        ["V,5"],
    ),
    "erpnext/items": (
        "items",
        """
        Item Code,Default Unit of Measure,Disabled,Is Sales Item,Default Material Request Type
        A,Nos,0,1,Manufacture
        B,Nos,1,1,Purchase
        C,Nos,0,0,Customer Provided
        """,
        "sku,sellable,procurement",
        ["A,true,make", "B,false,buy", "C,false,"],
    ),
    "erpnext/units": (
        "units",
        "ID,UOM (UOMs),Conversion Factor (UOMs)\nW,Nos,1\n,Crate,50",
        "sku,unit,base_quantity",
        ["W,Nos,1", "W,Crate,50"],
    ),
    "erpnext/bom": (
        "bom",
        """
        ID,Item,Quantity,Item UOM,Is Active,Is Default,Item Code (Items),Qty (Items),UOM (Items)
        BOM-P-001,P,1,Nos,1,0,V,7,PC
        ,,,,,,W,7,PC
        BOM-P-002,P,100,Nos,1,1,V,25,BOX
        ,,,,,,W,3,Nos
        """,
        BOM,
        ["P,V,25,100,BOX,", "P,W,3,100,,"],
    ),
    "erpnext/operations": (
        "routings",
        """
        Item,Quantity,Workstation (Operations),Operation Time (Operations)
        P,4,Saw,10
        ,,Lathe,2
        """,
        ROUTING,
        ["P,1,Saw,2.5,", "P,2,Lathe,0.5,"],
    ),
    "netsuite/sales_history": (
        "orders",
        """
        Date,Type,Document Number,Name,Item,Quantity,Units,Status
        3/14/2026,Sales Order,SO1,C1,A,24,Box,Billed
        3/14/2026,Estimate,EST1,C1,A,90,Each,Open
        3/15/2026,Credit Memo,CM1,C1,A,-2,Each,Fully Applied
        """,
        ORDER_LINE,
        ["SO1,C1,A,24,billed", "CM1,C1,A,-2,fully applied"],
    ),
    "netsuite/sales_orders": (
        "demand",
        """
        Document Number,Name,Status,Item,Quantity,Quantity Fulfilled/Received,Ship Date,Closed
        SO1,C1,Partially Fulfilled,V,9,4,6/14/2026,No
        SO1,C1,Partially Fulfilled,W,9,0,6/14/2026,Yes
        """,
        DEMAND,
        ["V,5,2026-06-14,,SO1"],
    ),
    "netsuite/purchase_orders": (
        "receipts",
        """
        Document Number,Status,Item,Quantity,Quantity Fulfilled/Received,Units,Due Date/Receive By
        PO1,Partially Received,,,,,6/14/2026
        PO1,Partially Received,V,90,76,Box,6/14/2026
        PO2,Pending Supervisor Approval,V,5,0,Each,6/14/2026
        """,
        RECEIPT,
        ["V,14,2026-06-14,,PO1"],
    ),
    "netsuite/inventory": (
        "stock",
        "Name,Inventory Location,On Hand,Location On Hand\nV,Boston,50,20",
        "sku,on_hand",
        ["V,20"],
    ),
    "netsuite/items": (
        "items",
        "Name,Display Name,Type,Inactive\nA,Pump,Assembly,No\nB,Setup,Service,Yes",
        "sku,name,procurement,stocked,sellable",
        ["A,Pump,make,true,true", "B,Setup,,false,false"],
    ),
    "netsuite/bom": ("bom", "Name,Member Item,Member Quantity\nP,V,2", BOM, ["P,V,2,,,"]),
    "generic/indented_bom": (
        "bom",
        "Level,Part Number,Qty\n0,P,1\n.1,S,2\n..2,V,3\n.1,T,1\n..2,S,1\n...3,V,3\n.1,W,4",
        "parent_sku,component_sku,quantity",
        ["P,S,2", "S,V,3", "P,T,1", "T,S,1", "P,W,4"],
    ),
}


@pytest.mark.parametrize("profile", EXPORTS_BY_PROFILE)
def test_profile_reads_its_export(importer, profile):
    table, text, columns, expected = EXPORTS_BY_PROFILE[profile]
    if table in ("bom", "receipts", "demand", "stock"):
        importer.import_tables(items="sku,unit\nV,PC", units="sku,unit,base_quantity\nV,BOX,12")
    (report,) = importer.import_tables(**{table: text}).sources
    assert sorted(importer.read_rows(table, columns)) == sorted(expected)
    assert report.profile == profile


@pytest.mark.parametrize(
    "profile",
    ["sap/purchase_orders", "business_central/items", "erpnext/bom", "generic/indented_bom"],
)
def test_export_with_no_rows_is_accepted(importer, profile):
    table, text, _, _ = EXPORTS_BY_PROFILE[profile]
    (report,) = importer.import_tables(**{table: text.strip().splitlines()[0]}).sources
    assert report.row_count == 0


def test_row_number_column_does_not_start_a_document(importer):
    header = "Sr,ID,Status,Item Code (Items),Quantity (Items),Required By (Items)"
    rows = "1,P1,Draft,A,1,20260605\n2,,,B,1,20260605\n3,P2,To Receive,C,1,20260605"
    importer.import_tables(receipts=f"{header}\n{rows}")
    assert importer.read_rows("receipts", "sku") == ["C"]


def test_every_built_in_export_profile_has_an_example(tmp_path):
    names = {file.name for file in ProfileCatalog(tmp_path).files if file.identify}
    assert names == set(EXPORTS_BY_PROFILE)


def test_profile_determines_table_of_file_with_any_name(importer):
    path = importer.write_file("MB52.csv", "Material,Unrestricted,Blocked\nV,5,2")
    assert importer.import_paths(path).sources[0].table == "stock"
    sales_lines = importer.write_file(
        "lines.csv", EXPORTS_BY_PROFILE["dynamics/sales_order_lines"][1]
    )
    assert "--join" in importer.get_error(sales_lines)


@pytest.mark.parametrize(
    "text",
    [
        "Item No.,Outstanding Quantity,Qty. to Receive,Due Date\nV,4,0,2026-06-05",
        "Type,No.,Quantity,Qty. to Receive,Quantity Received,Due Date\nItem,V,10,0,6,2026-06-05",
        "Item Code,Qty,Qty to Receive,Required By\nV,10,4,2026-06-05",
    ],
)
def test_quantity_of_next_posting_is_not_the_open_quantity(importer, text):
    importer.import_tables(receipts=text)
    assert importer.read_rows("receipts", "quantity") == ["4"]


def test_flagged_return_is_negative(importer):
    header = "order_id,customer_id,sku,quantity,ordered_at,Is Return"
    importer.import_tables(orders=f"{header}\n1,C,V,3,2026-01-05,0\n2,C,V,1,2026-01-06,1")
    assert importer.read_rows("orders", "quantity") == ["3", "-1"]
