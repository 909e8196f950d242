from canship.core.settings import Settings
from canship.trainer.data.training_data import TrainingData
from tests.support.homes import NOW, import_tables


def test_kit_is_sellable_and_freight_is_not(tmp_path):
    settings = Settings(home=tmp_path, now=NOW)
    import_tables(
        settings,
        orders="order_id,customer_id,sku,quantity,ordered_at\n1,C,SET,1,2026-02-02",
        items="sku,stocked\nSET,false\nFREIGHT,false\nLAMP,",
        bom="parent_sku,component_sku,quantity\nSET,LAMP,1",
    )
    assert TrainingData.from_store(settings).unsellable_skus == {"FREIGHT"}
