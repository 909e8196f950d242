import gzip
import os
import select
import signal
import subprocess

from tests.support.importing import EXPORTS, NOW, ORDERS_HEADER, Importer
from tests.support.processes import build_command_line, run_canship, start_process

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def test_import_prints_report_and_feeds_export_and_check(tmp_path):
    output = run_canship(tmp_path, "--now", NOW, "import", EXPORTS / "sap_list.txt").stdout
    for part in ("7 rows of orders", "utf-16", "decimal comma", "sku = Material", "1 total"):
        assert part in output
    exported = run_canship(tmp_path, "export", "orders", env=ASCII_LOCALE).stdout
    header, *rows = (EXPORTS / "clean.csv").read_text("utf-8").splitlines()
    assert exported.splitlines() == [
        f"{header},line_id,status,unit_price,unit,site",
        *(f"{row},,,,," for row in rows),
    ]
    assert "0017 / 17" in run_canship(tmp_path, "check", "--strict", status=1).stdout


def test_import_applies_options_and_saved_mapping(tmp_path):
    (tmp_path / "canship.toml").write_text('[import_map.receipts]\nsku = "Teil"\n')
    path = tmp_path / "open.txt"
    path.write_bytes("Teil;Ilość;Due\nA;1.234;03/04/2026\n".encode("cp1250"))
    options = ["--table", "receipts", "--map", "quantity=Ilość", "--encoding", "cp1250"]
    options += ["--decimal", "comma", "--dates", "dmy", "--site", "North"]
    output = run_canship(
        tmp_path, "import", path, *options, "--as-of", "2026-03-14T07:00+01:00"
    ).stdout
    assert "as of 2026-03-14T06:00:00Z, for North" in output
    assert "A,1234,2026-04-03,North" in run_canship(tmp_path, "export", "receipts").stdout
    assert "--as-of" in run_canship(tmp_path, "import", path, "--as-of", "noon", status=1).stderr


def test_import_rejects_gzip_bomb_under_memory_limit(tmp_path):
    path = tmp_path / "orders.csv.gz"
    path.write_bytes(gzip.compress(b"1,C,A,1,2026-03-14\n" * 500_000) * 500)
    # Avoid preexec_fn: gRPC's threads may abort a forked process.
    capped = ["sh", "-c", f'ulimit -d {768 << 10} && exec "$@"', "sh"]
    result = subprocess.run(
        [*capped, *build_command_line(tmp_path, "import", path)],
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "more than 200 times its size" in result.stderr


def test_killed_import_leaves_store_unchanged(tmp_path, store_url, any_store):
    importer = Importer(any_store, tmp_path)
    importer.import_paths(EXPORTS / "clean.csv")
    before = importer.export_csv("orders"), importer.get_revision()
    lines = "".join(f"{n},C,A,1,2026-03-14\n{n},C,B,x,2026-03-14\n" for n in range(20_000))
    orders = importer.write_file("orders.csv", f"{ORDERS_HEADER}\n{lines}")
    # The set-aside file is written just before the commit, so a full pipe blocks the import there.
    os.mkfifo(pipe := tmp_path / "aside.csv")
    command = build_command_line(
        tmp_path, "--now", NOW, "import", orders, "--replace", "--set-aside", pipe
    )
    reader = os.open(pipe, os.O_RDWR)
    with start_process(command, env={**os.environ, "CANSHIP_STORE_URL": store_url}) as process:
        assert select.select([reader], [], [], 120)[0]
        process.kill()
    os.close(reader)
    assert process.returncode == -signal.SIGKILL
    assert (importer.export_csv("orders"), importer.get_revision()) == before


def test_import_applies_total_rows_option(tmp_path):
    path = tmp_path / "stock.csv"
    path.write_text("sku,on_hand\nA,5\nTOTAL 0W20,3\n")
    assert "2 rows of stock" in run_canship(tmp_path, "import", path, "--total-rows", "keep").stdout
