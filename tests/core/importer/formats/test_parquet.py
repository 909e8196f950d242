from datetime import UTC, datetime
from decimal import Decimal

import polars as pl

from tests.support.importing import build_parquet


def test_parquet_types_convert_to_column_types(importer):
    report = importer.import_tables(
        orders=build_parquet(
            order_id=[1, 2],
            customer_id=[17850.0, float("nan")],
            sku=pl.Series(["0017", "B"], dtype=pl.Categorical),
            quantity=[Decimal("1.234"), Decimal("2")],
            ordered_at=pl.Series([datetime(2026, 3, 14, 9, tzinfo=UTC)] * 2).dt.convert_time_zone(
                "Asia/Tokyo"
            ),
            unit_price=[0.1 + 0.2, 1e-7],
            tags=[["a"], []],
            guid=[b"\xff", b""],
        )
    )
    assert importer.read_rows(
        "orders", "order_id,customer_id,sku,quantity,ordered_at,unit_price"
    ) == [
        "1,17850,0017,1.234,2026-03-14 09:00:00,0.3",
        "2,,B,2,2026-03-14 09:00:00,0.0000001",
    ]
    assert "columns of lists or bytes are not read: tags, guid" in report.sources[0].notes
