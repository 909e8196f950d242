import pytest

from canship.core.store import ChangeLogReader, change_log


def test_changes_merge_by_topic(any_store):
    with any_store.begin_write() as transaction:
        revision = transaction.record_change("stock", ["old"])
        for topic, keys in [("stock", ["a"]), ("demand", ["b"]), ("items", None), ("items", ["c"])]:
            transaction.record_change(topic, keys)
        changes = transaction.read_changes(revision)
        assert changes.get_keys("stock", "demand", "load") == {"a", "b"}
        assert changes.get_keys("items") is None
        assert not changes.has_changes("load")
        assert not transaction.read_changes(changes.revision).has_changes("stock", "items")


def test_pruned_or_unknown_revision_requires_full_reload(any_store, monkeypatch):
    monkeypatch.setattr(change_log, "RETAINED_REVISION_COUNT", 2)
    monkeypatch.setattr(change_log, "_PRUNE_INTERVAL", 1)
    with any_store.begin_write() as transaction:
        appended = [transaction.record_change("stock", ["a"]) for _ in range(6)]
        revisions = [None, change_log.INITIAL_REVISION, *appended[1::2], change_log.Revision(9, 0)]
        needs_reload = [transaction.read_changes(revision).is_full_reload for revision in revisions]
    assert needs_reload == [True, True, True, False, False, True]


def test_pruning_drops_long_key_lists(any_store, monkeypatch):
    monkeypatch.setattr(change_log, "_PRUNE_INTERVAL", 2)
    skus = {f"SKU-{number}" for number in range(5_000)}
    with any_store.begin_write() as transaction:
        for topic, keys in [("stock", skus), ("items", {"a"}), ("demand", skus), ("load", {"b"})]:
            transaction.record_change(topic, keys)
        changes = transaction.read_changes(change_log.INITIAL_REVISION)
    assert changes.keys_by_topic == {"stock": None, "items": {"a"}, "demand": skus, "load": {"b"}}


def test_reader_advances_only_if_changes_are_applied(store):
    reader = ChangeLogReader()
    with store.begin_write() as transaction:
        with reader.consume_changes(transaction) as changes:
            assert changes.is_full_reload
        transaction.record_change("stock", ["a"])
        with pytest.raises(KeyError), reader.consume_changes(transaction):
            raise KeyError
        for expected_keys in ({"a"}, set()):
            with reader.consume_changes(transaction) as changes:
                assert changes.get_keys("stock") == expected_keys
