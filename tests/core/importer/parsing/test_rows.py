import pytest

from tests.support.importing import EXPORTS


def test_id_in_scientific_notation_is_rejected(importer):
    message = importer.get_error(EXPORTS / "rounded_ids.csv")
    assert "row 2, column sku: id rounded by a spreadsheet to '4.00638E+12'" in message
    assert "again as text" in message


def test_ids_are_stored_verbatim(importer):
    ids = ["0017", "17", "17.0", "90.750", "1E5", "NA", "true", "2026-03-14", "-5"]
    importer.import_tables(items="sku\n" + "\n".join(ids) + '\n="007"\n')
    assert importer.read_frame("items")["sku"].to_list() == [*ids, "007"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [(("X", ""), [True, False]), (("no", ""), [False, None]), (("", ""), [None, None])],
)
def test_blank_in_checkbox_column_parses_as_false(importer, source, expected):
    importer.import_tables(items="sku,sellable\nA,{}\nB,{}".format(*source))
    assert importer.read_frame("items")["sellable"].to_list() == expected


@pytest.mark.parametrize(
    ("source", "expected"), [("5%", "0.05"), ("2,5 %", "0.025"), ("0.1", "0.1")]
)
def test_scrap_rate_accepts_percentage(importer, source, expected):
    importer.import_tables(bom=f"parent_sku;component_sku;quantity;scrap_rate\nA;B;1;{source}")
    assert importer.read_rows("bom", "scrap_rate") == [expected]
