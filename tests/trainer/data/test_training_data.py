from canship.core.settings import Settings
from canship.trainer.data.training_data import TrainingData
from tests.support.homes import NOW
from tests.support.tables import put_tables


def test_training_data_excludes_future_dated_events(store, tmp_path):
    rows = "C,A,view,2026-03-01T09:00:00\nC,B,view,2062-03-01T09:00:00"
    put_tables(store, events=f"customer_id,sku,kind,occurred_at\n{rows}")
    data = TrainingData.from_store(Settings(home=tmp_path, now=NOW))
    assert data.interactions.events["sku"].to_list() == ["A"]
