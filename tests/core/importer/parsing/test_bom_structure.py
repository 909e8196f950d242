import pytest

COLUMNS = "parent_sku,component_sku,quantity"
TREE = ["P,S,2", "S,V,3", "P,T,1", "T,S,1"]


@pytest.mark.parametrize(
    "text",
    [
        "Parent,Component,Qty|P,S,2|S,V,3|P,T,1|T,S,1|S,V,3",
        "Parent,Component,Qty|S,V,3|P,S,2|S,V,3|P,T,1|T,S,1|S,V,3",
        "Level,Parent,Component,Qty|0,,P,1|1,P,S,2|2,S,V,3|1,P,T,1|2,T,S,1|3,S,V,3",
        "Level,Parent,Component,Qty|1,P,S,2|1,P,T,1|2,S,V,3|2,T,S,1",
        "Stufe,Baugruppe,Komponente,Menge|.1,P,S,2|..2,P,V,3|.1,P,T,1|..2,P,S,1|...3,P,V,3",
        "Level,Item,Qty|1,P,1|1.1,S,2|1.1.1,V,3|1.2,T,1|1.2.1,S,1|1.2.1.1,V,3",
        "Parent,Component,Qty|P,S,2|,T,1|S,V,3|T,S,1|,CHIPS,-1",
    ],
)
def test_list_is_reduced_to_one_bom_for_each_parent(importer, text):
    importer.import_tables(bom=text.replace("|", "\n"))
    assert sorted(importer.read_rows("bom", COLUMNS)) == sorted(TREE)


def test_component_in_two_positions_is_kept(importer):
    importer.import_tables(bom=f"{COLUMNS}\nP,V,1\nQ,V,1\nP,V,1")
    assert sorted(importer.read_rows("bom", COLUMNS)) == ["P,V,1", "P,V,1", "Q,V,1"]


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("Parent,Component,Qty|P,S,2|S,V,6|Q,S,1|S,V,3", "row 5, column parent_sku: other values"),
        ("Parent,Component,Qty|P,V,1|,W,1|P,V,2|,W,1", "row 4, column parent_sku: second BOM"),
        ("Level,Item,Qty|1,S,2|2,V,3|1,W,1", "row 4, column component_sku: no parent for 'W'"),
    ],
)
def test_ambiguous_list_is_rejected(importer, text, expected_error):
    assert expected_error in importer.get_error(bom=text.replace("|", "\n"))
