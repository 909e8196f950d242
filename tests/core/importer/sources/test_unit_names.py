def test_other_spellings_of_known_units_are_resolved(importer):
    importer.import_tables(
        items="sku,unit\nA,ST\nB,kg",
        units="sku,unit,base_quantity\nA,BOX,12\nB,EA,2",
        stock="sku,on_hand,unit\nA,1,Box\nA,2,PC\nB,3,KG\nB,4,ea\nC,5,Nos",
    )
    assert importer.read_rows("stock", "on_hand,unit") == ["1,BOX", "2,", "3,kg", "4,EA", "5,"]
    assert "'B' has no unit 'PC'" in importer.get_error(stock="sku,on_hand,unit\nB,1,PC")
    assert "'C' has no unit 'BOX'" in importer.get_error(stock="sku,on_hand,unit\nC,1,BOX")
