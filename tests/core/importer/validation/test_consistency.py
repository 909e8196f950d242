from canship.core.importer.validation.consistency import MAX_BOM_DEPTH

BOM = "parent_sku,component_sku,quantity"


def test_bom_cycle_and_excess_depth_include_stored_rows(importer):
    chain = [f"S{level},S{level + 1},1" for level in range(MAX_BOM_DEPTH)]
    importer.import_tables(bom="\n".join([BOM, *chain]))
    assert "cycle" in importer.get_error(bom=f"{BOM}\nS{MAX_BOM_DEPTH},S0,1")
    assert f"the limit is {MAX_BOM_DEPTH}" in importer.get_error(bom=f"{BOM}\nTOP,S0,1")


def test_consistency_errors_omit_cli_flags(importer):
    unknown_unit = importer.get_error(stock="sku,on_hand,unit\nA,1,BOX")
    cycle = importer.get_error(bom=f"{BOM}\nA,B,1\nB,A,1")
    assert "--" not in unknown_unit.partition("row 2")[2] + cycle


def test_removal_of_referenced_unit_is_rejected(importer):
    units = "sku,unit,base_quantity\n"
    importer.import_tables(
        stock="sku,on_hand,unit\nA,1,BOX\nA,1,EA", items="sku,unit\nA,EA", units=f"{units}A,BOX,12"
    )
    assert "no unit 'BOX'" in importer.get_error(units=units, replace=True)
    assert "no unit 'EA'" in importer.get_error(items="sku,unit\nA,PC")
    assert "invalid base_quantity 2 for 'EA'" in importer.get_error(units=f"{units}A,EA,2")
    importer.import_tables(items="sku,unit\nA,PC", stock="sku,on_hand,unit\nA,1,PC")
