import re

import polars as pl

from canship.core.settings import Settings
from tests.support.assortments import build_order_lines, generate_kit_and_decoy_orders
from tests.support.commands import invoke_canship
from tests.support.homes import NOW, import_tables


def test_assort_writes_assortment_changes_and_report(tmp_path):
    orders = (
        build_order_lines(generate_kit_and_decoy_orders()).rename({"day": "ordered_at"}).write_csv()
    )
    import_tables(
        Settings(home=tmp_path, now=NOW),
        orders=orders,
        items="sku,name\nA,=1+1\n0017,Spare",
        stock="sku,on_hand\nA,1\nX,4",
    )
    included, output, changes, report = (
        tmp_path / name for name in ("m.csv", "k.csv", "c.csv", "r")
    )
    included.write_text("sku\n0017\nA\n")
    options = ["--output", output, "--changes", changes, "--report", report]
    stdout = invoke_canship(
        tmp_path, "assort", "--size", 4, "--include-from", included, *options
    ).stdout

    written = pl.read_csv(output, infer_schema=False)
    assert written["sku"].to_list() == ["A", "B", "C", "0017"]
    assert written["name"][0] == "'=1+1"
    assert pl.read_csv(changes)["action"].to_list() == ["add", "add", "add", "drop"]
    for expected in (
        "fills 14.3%",
        "Greedy ranking fills 0.0%",
        "keep 1, add 3, drop 1",
        "+++++++",
    ):
        assert expected in stdout
    assert re.findall(r'id="series-(\w+)">\s*<path d="M', report.read_text()) == [
        "forecast",
        "greedy",
    ]


def test_assort_rejects_zero_size_and_missing_output_directory(tmp_path):
    assert "at least 1" in invoke_canship(tmp_path, "assort", "--size", 0, status=1).stderr
    options = ["--size", 1, "--output", tmp_path / "none" / "k.csv"]
    assert "does not exist" in invoke_canship(tmp_path, "assort", *options, status=2).stderr


def test_assort_prefixes_library_error_with_option_name(tmp_path):
    result = invoke_canship(tmp_path, "assort", "--size", 1, "--until", "2020-01-01", status=1)
    assert result.stderr == "error: --until: There are no orders before 2020-01-01.\n"
