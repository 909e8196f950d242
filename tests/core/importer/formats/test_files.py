import gzip
import io
import random
import zipfile

import polars as pl
import pytest

from tests.support.importing import EXPORTS, Importer, build_parquet, build_workbook


def build_workbook_with_part(name, content):
    file = io.BytesIO(build_workbook(s=[["sku"]]))
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(b"sku\n" + random.Random(0).randbytes(200).hex().encode()),
        build_parquet(sku=["A", "B"]),
        (EXPORTS / "business_central.xlsx").read_bytes(),
        b"\xd0\xcf\x11\xe0" + bytes(2000),
    ],
    ids=["gzip", "parquet", "xlsx", "xls"],
)
def test_truncated_file_is_rejected(importer, data):
    assert "items.csv" in importer.get_error(items=data[: len(data) // 2])


@pytest.mark.parametrize(
    ("build_file", "expected_error"),
    [
        (lambda: gzip.compress(bytes(1 << 20)) * 100, "200 times its size"),
        (
            lambda: build_workbook_with_part("xl/worksheets/sheet2.xml", bytes(40 << 20)),
            "200 times its size",
        ),
        (
            lambda: build_workbook(lambda sheet: sheet.write("ALA1000000", 1), s=[["sku"]]),
            "cells: ",
        ),
        (lambda: build_workbook(s=[["x" * 30_000] * 20] * 100), "200 times its size"),
        (lambda: build_parquet(sku=pl.repeat("A", 5_000_000, eager=True)), "200 times its size"),
        (
            lambda: build_parquet(sku=pl.repeat("A" * 10_000, 5_000, eager=True)),
            "200 times its size",
        ),
        (lambda: b"sku" + b"," * 2_000, "2,001 columns"),
        (lambda: b"sku" + b"," * 900 + b"\n" * 400_000, "cells: "),
    ],
)
def test_file_exceeding_memory_limits_is_rejected(importer, build_file, expected_error):
    assert expected_error in importer.get_error(items=build_file())


def test_size_limit_follows_setting(store, tmp_path):
    importer = Importer(store, tmp_path, import_max_megabytes=1)
    text = b"sku\n" + b"A" * (1 << 20)
    assert "import_max_megabytes" in importer.get_error(items=text)
    assert "exceeds 1 MB" in importer.get_error(items=gzip.compress(text))
