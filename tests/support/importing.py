"""Runs file imports through the pipeline, and reads back the stored tables."""

import io
import textwrap
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter

from canship.core.errors import InvalidInputError
from canship.core.importer.formats.csv_export import write_csv
from canship.core.importer.pipeline import import_paths
from canship.core.importer.sources.options import ImportOptions
from canship.core.settings import Settings
from canship.core.tables import TABLES

EXPORTS = Path(__file__).parents[1] / "fixtures" / "exports"
NOW = "2026-06-01T12:00:00Z"
ORDERS_HEADER = "order_id,customer_id,sku,quantity,ordered_at"
ORDER_CSV = f"{ORDERS_HEADER}\n1,C,A,1,2026-03-14\n"


def build_workbook(edit_last_sheet=None, **sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "yyyy-mm-dd hh:mm"}) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
        if edit_last_sheet:
            edit_last_sheet(sheet)
    return file.getvalue()


def build_parquet(**columns):
    file = io.BytesIO()
    pl.DataFrame(columns).write_parquet(file)
    return file.getvalue()


class Importer:
    def __init__(self, store, directory, **settings):
        self.store = store
        self.directory = directory
        self.settings = Settings(home=directory, **{"now": NOW, **settings})

    def write_file(self, name, content):
        path = self.directory / name
        path.parent.mkdir(exist_ok=True)
        is_text = isinstance(content, str)
        path.write_bytes(textwrap.dedent(content).lstrip("\n").encode() if is_text else content)
        return path

    def import_paths(self, *paths, **options):
        return import_paths(self.store, self.settings, paths, ImportOptions(**options))

    def import_tables(self, **arguments):
        """Import file contents keyed by table name. Other keywords are `ImportOptions`."""
        files = [
            self.write_file(f"{name}.csv", arguments.pop(name))
            for name in [*arguments]
            if name in TABLES
        ]
        return self.import_paths(*files, **arguments)

    def get_error(self, *paths, **arguments):
        """Assert that the import fails without changing the store, and return its message."""
        before = self.get_revision()
        with pytest.raises(InvalidInputError) as raised:
            self.import_paths(*paths, **arguments) if paths else self.import_tables(**arguments)
        assert self.get_revision() == before
        return str(raised.value)

    def get_revision(self):
        with self.store.begin_read() as transaction:
            return transaction.read_changes(None).revision

    def read_frame(self, table):
        with self.store.begin_read() as transaction:
            return transaction.read_rows(TABLES[table])

    def export_csv(self, table, columns=None):
        rows, file = self.read_frame(table), io.BytesIO()
        write_csv(rows.select(columns.split(",")) if columns else rows, file)
        return file.getvalue().decode()

    def read_rows(self, table, columns):
        """Return the stored rows as CSV lines. `columns` is comma-separated."""
        return self.export_csv(table, columns).splitlines()[1:]


@pytest.fixture
def importer(store, tmp_path):
    return Importer(store, tmp_path)
