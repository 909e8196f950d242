from datetime import date

import pytest

from canship.cli.main import format_error
from canship.core.errors import CanshipError, FailedPreconditionError, InvalidInputError
from canship.core.store.snapshots import read_snapshot_times
from tests.support.supply_feeds import apply_snapshot, make_instant, read_stored_rows
from tests.support.tables import put_tables

RECEIPT = "sku,quantity,due_on\nX,40,2027-03-01"
NO_RECEIPTS = "sku,quantity,due_on"
TWO_SITES = "sku,on_hand,site\nX,1,A\nX,2,B"


def read_as_of_by_site(store):
    with store.begin_read() as transaction:
        return read_snapshot_times(transaction)


def read_stock(store):
    return read_stored_rows(store, "stock", "site", "sku", "on_hand")


def generate_stock_csv(count, site="A"):
    return "".join(f"\nS{number},1,{site}" for number in range(count))


def test_first_snapshot_accepts_stock_only(any_store):
    assert read_as_of_by_site(any_store) == {}
    apply_snapshot(any_store, make_instant(1), stock="sku,on_hand\nX,5\nX,5")
    assert read_as_of_by_site(any_store) == {None: make_instant(1)}
    assert read_stock(any_store) == [(None, "X", "5")] * 2


def test_repeated_snapshot_changes_no_rows(store):
    apply_snapshot(store, make_instant(1), stock="sku,on_hand\nX,5", receipts=RECEIPT)
    with store.begin_read() as transaction:
        revision = transaction.read_changes(None).revision
    apply_snapshot(store, make_instant(1), stock="sku,on_hand\nX,5", receipts=RECEIPT)
    with store.begin_read() as transaction:
        assert not transaction.read_changes(revision).has_changes("stock", "receipts")
    assert read_stock(store) == [(None, "X", "5")]


def test_change_log_lists_only_changed_skus(any_store):
    apply_snapshot(
        any_store,
        make_instant(1),
        stock="sku,on_hand,site\nX,5,A\nY,1,A\nY,1,A" + generate_stock_csv(9),
    )
    with any_store.begin_read() as transaction:
        revision = transaction.read_changes(None).revision
    apply_snapshot(
        any_store, make_instant(2), stock="sku,on_hand,site\nY,1,A\nZ,3,A" + generate_stock_csv(9)
    )
    with any_store.begin_read() as transaction:
        assert transaction.read_changes(revision).get_keys("stock") == {"X", "Y", "Z"}
    assert read_stock(any_store)[9:] == [("A", "Y", "1"), ("A", "Z", "3")]


def test_older_snapshot_is_rejected(store):
    apply_snapshot(store, make_instant(2), stock="sku,on_hand\nX,5")
    with pytest.raises(FailedPreconditionError, match=r"older than the stored one.*`as_of`"):
        apply_snapshot(store, make_instant(1), stock="sku,on_hand\nX,9")
    assert read_stock(store) == [(None, "X", "5")]


def test_future_snapshot_is_rejected(store):
    with pytest.raises(InvalidInputError, match="in the future"):
        apply_snapshot(store, make_instant(2), now=make_instant(1), stock="sku,on_hand\nX,5")
    assert read_as_of_by_site(store) == {}


def test_omitted_table_is_rejected_unless_kept(store):
    apply_snapshot(store, make_instant(1), stock="sku,on_hand\nX,0", receipts=RECEIPT)
    with pytest.raises(
        FailedPreconditionError, match=r"omits receipts \(1 stored rows\).*`keep` receipts"
    ):
        apply_snapshot(store, make_instant(2), stock="sku,on_hand\nX,40")
    assert (read_stock(store), read_as_of_by_site(store)) == (
        [(None, "X", "0")],
        {None: make_instant(1)},
    )

    apply_snapshot(store, make_instant(2), stock="sku,on_hand\nX,1", keep=["receipts"])
    assert read_stored_rows(store, "receipts", "quantity") == [("40",)]
    apply_snapshot(store, make_instant(3), stock="sku,on_hand\nX,41", receipts=NO_RECEIPTS)
    assert read_stored_rows(store, "receipts", "quantity") == []


@pytest.mark.parametrize(
    ("options", "field", "expected_option"),
    [
        ({"as_of": make_instant(0), "stock": TWO_SITES}, "as_of", "set --as-of."),
        ({"receipts": NO_RECEIPTS}, "keep", "pass --keep stock."),
        ({"stock": TWO_SITES, "sites": ["A"]}, "sites", "in --site,"),
    ],
)
def test_error_names_option_only_on_command_line(store, options, field, expected_option):
    apply_snapshot(store, make_instant(1), stock=TWO_SITES)
    with pytest.raises(CanshipError, match=f"`{field}`") as raised:
        apply_snapshot(store, **{"as_of": make_instant(2), **options})
    assert "--" not in str(raised.value)
    assert expected_option in format_error(raised.value)


@pytest.mark.parametrize("keep", ["stock", "items"])
def test_keep_requires_omitted_supply_table(store, keep):
    with pytest.raises(InvalidInputError, match="`keep`"):
        apply_snapshot(store, make_instant(1), stock="sku,on_hand\nX,1", keep=[keep])


@pytest.mark.parametrize(
    "rows",
    [
        generate_stock_csv(99) + generate_stock_csv(900, "B"),
        generate_stock_csv(200) + generate_stock_csv(90, "B"),
    ],
)
def test_large_row_count_decrease_requires_force(store, rows):
    apply_snapshot(
        store,
        make_instant(1),
        stock="sku,on_hand,site" + generate_stock_csv(200) + generate_stock_csv(900, "B"),
    )
    with pytest.raises(FailedPreconditionError, match=r"stock would shrink.*`force`"):
        apply_snapshot(store, make_instant(2), stock="sku,on_hand,site" + rows)
    apply_snapshot(store, make_instant(2), stock="sku,on_hand,site" + rows, force=True)
    assert len(read_stock(store)) == rows.count("\n")


def test_site_snapshot_preserves_other_sites(any_store):
    apply_snapshot(
        any_store,
        make_instant(5),
        stock=TWO_SITES,
        receipts=f"{NO_RECEIPTS},site\nX,4,2027-03-01,B",
    )
    apply_snapshot(any_store, make_instant(7), stock="sku,on_hand,site\nX,7,A", sites=["A"])
    assert read_stock(any_store) == [("A", "X", "7"), ("B", "X", "2")]
    apply_snapshot(
        any_store, make_instant(6), stock="sku,on_hand\nX,6", receipts=NO_RECEIPTS, sites=["B"]
    )
    assert read_stock(any_store) == [("A", "X", "7"), ("B", "X", "6")]
    assert read_as_of_by_site(any_store) == {"A": make_instant(7), "B": make_instant(6)}


def test_omitted_site_is_rejected_unless_sites_are_declared(store):
    apply_snapshot(store, make_instant(1), stock=TWO_SITES)
    with pytest.raises(FailedPreconditionError, match=r"no rows for B.*`sites`"):
        apply_snapshot(store, make_instant(2), stock="sku,on_hand,site\nX,7,A", force=True)
    assert read_as_of_by_site(store) == {"A": make_instant(1), "B": make_instant(1)}
    apply_snapshot(store, make_instant(2), stock="sku,on_hand,site\nX,7,A", sites=["A", "B"])
    assert (read_stock(store), read_as_of_by_site(store)) == (
        [("A", "X", "7")],
        {"A": make_instant(2), "B": make_instant(2)},
    )


def test_ambiguous_or_undeclared_row_site_is_rejected(store):
    apply_snapshot(store, make_instant(1), stock=TWO_SITES)
    with pytest.raises(InvalidInputError, match=r"1 rows with no site.*A, B"):
        apply_snapshot(store, make_instant(2), stock="sku,on_hand\nX,9")
    with pytest.raises(InvalidInputError, match="is for A, but has rows for B"):
        apply_snapshot(store, make_instant(2), stock=TWO_SITES, sites=["A"])


def test_named_and_unnamed_only_site_are_equivalent(any_store):
    apply_snapshot(any_store, make_instant(1), stock="sku,on_hand\nX,1", receipts=RECEIPT)
    apply_snapshot(any_store, make_instant(3), stock="sku,on_hand,site\nX,2,A", keep=["receipts"])
    assert read_stored_rows(any_store, "receipts", "site") == [("A",)]
    apply_snapshot(any_store, make_instant(4), stock="sku,on_hand\nX,3", keep=["receipts"])
    assert (read_stock(any_store), read_as_of_by_site(any_store)) == (
        [("A", "X", "3")],
        {"A": make_instant(4)},
    )
    assert read_stored_rows(any_store, "stock_history", "site", "on_hand") == [("A", "3")]
    with pytest.raises(FailedPreconditionError, match="older"):
        apply_snapshot(any_store, make_instant(2), stock="sku,on_hand\nX,9", keep=["receipts"])


def test_unnamed_supply_requires_full_snapshot_of_all_sites(store):
    apply_snapshot(store, make_instant(1), stock="sku,on_hand\nX,9", receipts=RECEIPT)
    put_tables(store, sites="site\nA\nB")
    with pytest.raises(FailedPreconditionError, match="one snapshot for all of them: A, B"):
        apply_snapshot(
            store, make_instant(2), stock="sku,on_hand,site\nX,2,B", receipts=NO_RECEIPTS
        )
    with pytest.raises(FailedPreconditionError, match="none of them can be kept"):
        apply_snapshot(store, make_instant(2), stock=TWO_SITES, keep=["receipts"])
    apply_snapshot(store, make_instant(2), stock=TWO_SITES, receipts=NO_RECEIPTS)
    assert read_stock(store) == [("A", "X", "1"), ("B", "X", "2")]
    assert read_as_of_by_site(store) == {"A": make_instant(2), "B": make_instant(2)}
    assert (None, "0") in read_stored_rows(store, "stock_history", "site", "on_hand")


def test_site_count_above_limit_is_rejected(store):
    bins = "".join(f"\nX,1,BIN-{number}" for number in range(1_001))
    with pytest.raises(InvalidInputError, match="names 1,001 sites"):
        apply_snapshot(store, make_instant(1), stock="sku,on_hand,site" + bins)


def test_closed_promises_persist_across_snapshots(any_store):
    for number, closed in enumerate(["SO1", "SO1\nSO2\nSO2", ""]):
        apply_snapshot(
            any_store,
            make_instant(number),
            stock="sku,on_hand",
            closed_promises=f"reference\n{closed}",
        )
    apply_snapshot(any_store, make_instant(5), stock="sku,on_hand")
    assert read_stored_rows(any_store, "closed_promises", "reference") == [("SO1",), ("SO2",)]


def test_later_closing_corrects_the_cells_that_it_sets(any_store):
    for number, closed in enumerate(
        [
            "reference\nSO1\nSO2",
            "reference,outcome,shipped_on\nSO1,cancelled,2027-02-26\nSO3,shipped,2027-02-25",
            "reference,outcome,shipped_on\nSO1,shipped,\nSO3,,\nSO2,shipped,\nSO2,cancelled,",
        ]
    ):
        apply_snapshot(any_store, make_instant(number), stock="sku,on_hand", closed_promises=closed)
    rows = read_stored_rows(any_store, "closed_promises", "reference", "outcome", "shipped_on")
    assert [tuple(cell and str(cell) for cell in row) for row in rows] == [
        ("SO1", "shipped", "2027-02-26"),
        ("SO2", "cancelled", None),
        ("SO3", "shipped", "2027-02-25"),
    ]


def test_stock_history_records_base_units_by_local_day(any_store):
    put_tables(
        any_store, sites="site,timezone\nA,Asia/Tokyo", units="sku,unit,base_quantity\nX,dozen,12"
    )
    apply_snapshot(any_store, make_instant(1), stock="sku,on_hand\nX,9\nY,1\nZ,4")
    apply_snapshot(
        any_store, make_instant(2), stock="sku,on_hand,unit\nX,1,dozen\nX,0.5,\nY,1,\nZ,4,"
    )
    apply_snapshot(any_store, make_instant(16), stock="sku,on_hand,unit\nX,1,dozen\nX,0.5,\nY,2,")
    first, second = date(2027, 3, 1), date(2027, 3, 2)
    assert read_stored_rows(any_store, "stock_history", "sku", "day", "on_hand") == [
        ("X", first, "12.5"),
        ("Y", first, "1"),
        ("Y", second, "2"),
        ("Z", first, "4"),
        ("Z", second, "0"),
    ]


def test_load_history_keeps_start_of_day_minutes(any_store):
    header = "work_center,day,minutes\n"
    apply_snapshot(any_store, make_instant(1), load=header + "M,2027-03-02,400\nM,2027-03-03,50")
    apply_snapshot(any_store, make_instant(40), load=header + "M,2027-03-02,10\nM,2027-03-04,70")
    assert read_stored_rows(any_store, "load_history", "day", "minutes") == [
        (date(2027, 3, 2), "400"),
        (date(2027, 3, 4), "70"),
    ]
