"""Incremental refresh of the online features, and model version switches."""

import asyncio
import threading

import pytest

from canship.core.artifacts.id_maps import IdMaps
from canship.core.artifacts.repository import ModelRepository
from canship.core.settings import Settings
from canship.core.store import Store
from canship.server.recommendation.feature_store import OnlineFeatureStore
from canship.server.recommendation.model_registry import ModelRegistry
from tests.support.homes import NOW, import_tables, publish_copy
from tests.support.tables import put_tables


def create_registry(store, settings):
    repository = ModelRepository(settings.model_repository)
    return ModelRegistry(store, repository, settings, settings.clock)


def test_histories_reload_only_if_ordered_unit_changes(tmp_path, store):
    settings = Settings(home=tmp_path, now=NOW)
    import_tables(
        settings,
        items="sku\nA\nB",
        units="sku,unit,base_quantity\nA,box,10",
        orders="order_id,customer_id,sku,quantity,ordered_at,unit\n1,x,A,2,2026-02-01,box",
    )
    features = OnlineFeatureStore(store, IdMaps([""], [""]), settings.clock)
    histories = features.histories
    import_tables(settings, units="sku,unit,base_quantity\nB,box,5")
    features.refresh_from_store()
    assert features.histories is histories
    import_tables(settings, units="sku,unit,base_quantity\nA,box,12")
    features.refresh_from_store()
    assert features.get_unmapped_purchases("x")[0].usual_quantity == 24


def test_failed_version_load_is_not_retried_immediately(tmp_path, store, monkeypatch):
    def raise_memory_error(*_):
        raise MemoryError

    async def poll_repository_twice():
        registry = create_registry(store, Settings(home=tmp_path))
        await registry.load_initial_model()
        monkeypatch.setattr(ModelRepository, "get_live_version", lambda _: 1)
        monkeypatch.setattr(ModelRegistry, "_load_model", raise_memory_error)
        with pytest.raises(MemoryError):
            await registry.poll_repository()
        await registry.poll_repository()
        return registry.current.version

    assert asyncio.run(poll_repository_twice()) == 0


def test_popularity_refreshes_on_name_or_category_change_but_not_price(tmp_path, store):
    settings = Settings(home=tmp_path, now=NOW)
    header = "sku,name,category,price"
    import_tables(settings, items=f"{header}\nA,Seal,seals,1\nB,Ring,seals,2")
    features = OnlineFeatureStore(store, IdMaps([""], [""]), settings.clock)
    popularity = features.popularity
    import_tables(settings, items=f"{header}\nA,Seal,seals,5")
    features.refresh_from_store()
    assert features.popularity is popularity
    import_tables(settings, items=f"{header}\nA,Pump,pumps,5\nC,Lip,seals,3")
    features.refresh_from_store()
    assert [entry.sku for entry in features.popularity.iter_popular_items(["seals"])] == ["B", "C"]
    assert features.reason_decoder.item_names == {"A": "Pump", "B": "Ring", "C": "Lip"}


def test_incremental_refresh_skips_full_reload(tmp_path, store, monkeypatch):
    def import_orders(customers):
        lines = [f"{entry},{entry},A,1,2026-02-01" for entry in customers]
        header = "order_id,customer_id,sku,quantity,ordered_at"
        import_tables(settings, orders="\n".join([header, *lines]))
        features.refresh_if_incremental()

    settings = Settings(home=tmp_path, now=NOW)
    import_tables(
        settings, orders="order_id,customer_id,sku,quantity,ordered_at\n1,x,A,1,2026-01-01"
    )
    features = OnlineFeatureStore(store, IdMaps([""], [""]), settings.clock)
    import_orders(["y"])
    assert features.has_customer("y")
    monkeypatch.setattr("canship.core.store.change_log.MAX_KEYS", 2)
    import_orders(["C0", "C1", "C2"])
    assert not features.has_customer("C0")
    features.refresh_from_store()
    assert features.has_customer("C0")


def test_stored_future_event_is_ignored(tmp_path, store):
    def list_history_skus():
        return [id_maps.skus[item] for item in features.histories.get_history("x").items]

    settings, id_maps = Settings(home=tmp_path, now=NOW), IdMaps(["", *"ABCD"], [""])
    header = "customer_id,sku,kind,occurred_at"
    put_tables(
        store,
        orders="order_id,customer_id,sku,quantity,ordered_at\n1,x,A,1,2026-03-01 09:00:00",
        events=f"{header}\nx,B,view,2062-03-01 09:00:00\nx,C,view,2026-03-04 09:00:00",
    )
    features = OnlineFeatureStore(store, id_maps, settings.clock)
    assert list_history_skus() == ["A", "C"]
    import_tables(settings, events=f"{header}\nx,D,view,2026-02-01")
    features.refresh_from_store()
    assert list_history_skus() == ["A", "C", "D"]


def test_new_version_refresh_does_not_block_writer(new_trained_plant, monkeypatch):
    settings, apply_changes = new_trained_plant(), OnlineFeatureStore.apply_changes
    is_refreshing, has_written = threading.Event(), threading.Event()

    async def switch_version(registry):
        def apply_changes_after_write(features):
            if features is not live and hasattr(features, "histories"):
                is_refreshing.set()
                assert has_written.wait(10)
            apply_changes(features)

        def refresh_as_writer():
            assert is_refreshing.wait(60)
            live.refresh_if_incremental()
            has_written.set()

        await registry.load_initial_model()
        live, repository = registry.current.features, ModelRepository(settings.model_repository)
        repository.activate_version(publish_copy(repository))
        monkeypatch.setattr(OnlineFeatureStore, "apply_changes", apply_changes_after_write)
        await asyncio.gather(registry.poll_repository(), asyncio.to_thread(refresh_as_writer))
        return registry.current.version

    with Store(settings) as store:
        assert asyncio.run(switch_version(create_registry(store, settings))) == 2
