from datetime import date

import polars as pl

from canship.cli.sample_data import generate_sample_tables, write_sample_tables
from canship.core.tables import TABLES


def test_export_round_trips_every_table(importer, tmp_path):
    write_sample_tables(generate_sample_tables(date(2026, 6, 1), scale=0.2), tmp_path / "plant")
    importer.import_paths(tmp_path / "plant")
    exported = {name: importer.export_csv(name) for name in TABLES}
    assert sum(text.count("\n") > 1 for text in exported.values()) >= len(TABLES) - 1
    importer.import_tables(**{name: text.encode() for name, text in exported.items()}, replace=True)
    for name, text in exported.items():
        assert sorted(importer.export_csv(name).splitlines()) == sorted(text.splitlines())


def test_export_escapes_formulas_reversibly(importer):
    names = ["=1+1", "+A1", "-A1", "@SUM(A1)", "'=1", "''+1", "'tis", "-5", '=" "', "\uff1d1"]
    rows = pl.DataFrame({"sku": names, "name": names, "price": "1.234"})
    with importer.store.begin_write() as transaction:
        transaction.insert_rows(TABLES["items"], rows)
    exported = importer.export_csv("items")
    cells = pl.read_csv(exported.encode(), infer_schema=False)["name"]
    assert [name for name in cells if not name.startswith("'")] == ["-5"]
    importer.import_tables(items=exported, replace=True)
    assert importer.read_frame("items").select(rows.columns).equals(rows)
