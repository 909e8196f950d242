"""`canship loadtest` against a real gateway on the sample plant."""

import re
import signal
import subprocess
import time

import pytest

from canship.core.settings import Settings
from tests.support.gateway import list_promises, serve_in_thread
from tests.support.homes import import_tables
from tests.support.processes import (
    build_command_line,
    find_free_port,
    run_canship,
    start_process,
    wait_until,
)


def parse_call_counts(output):
    """Return (success count, failure count) by RPC name."""
    rows = (line.split() for line in output.splitlines()[1:])
    return {name: (int(ok), int(failed)) for name, ok, failed, *_ in rows}


def test_closed_loop_calls_every_method_and_releases_all_holds(gateway, tmp_path):
    plot = tmp_path / "load.html"
    released_before = len(list_promises("RELEASED", gateway))
    command = build_command_line(tmp_path, "loadtest", "--server", gateway, "--plot", plot)
    with start_process(
        [*command, "--seconds", "600"], stdout=subprocess.PIPE, text=True
    ) as process:
        wait_until(
            lambda: (
                time.sleep(0.5) or len(list_promises("RELEASED", gateway)) > released_before + 10
            )
        )
        process.send_signal(signal.SIGINT)
        call_counts = parse_call_counts(process.communicate(timeout=60)[0])
    assert process.returncode == 0
    methods = {"Recommend", "Check", "Hold", "Release", "ListSimilarItems", "GetAvailability"}
    assert call_counts.keys() == {*methods, "all"}
    assert call_counts["all"] == (sum(call_counts[method][0] for method in methods), 0)
    assert call_counts["Release"][0] == len(list_promises("RELEASED", gateway)) - released_before
    assert not list_promises("HELD", gateway)
    page = plot.read_text()
    assert re.findall(r'id="series-(\w+)">\s*<path d="M', page) == ["p50", "p99", "ok", "failed"]
    assert not re.search('<script|src=|href="[^#]', page)


def test_open_loop_sends_at_requested_rate(gateway, tmp_path):
    options = ["--server", gateway, "--rate", 40, "--seconds", 1, "--read-only"]
    call_counts = parse_call_counts(run_canship(tmp_path, "loadtest", *options).stdout)
    assert 25 < call_counts["all"][0] < 55
    assert "Hold" not in call_counts


def test_load_shedding_is_counted_and_leaves_no_hold(new_trained_plant, tmp_path):
    with serve_in_thread(new_trained_plant().model_copy(update={"max_in_flight": 2})) as address:
        result = run_canship(tmp_path, "loadtest", "--server", address, "--seconds", 1)
        assert parse_call_counts(result.stdout)["all"][1] > 0
        assert "RESOURCE_EXHAUSTED" in result.stderr
        assert not list_promises("HELD", address)


def test_loadtest_requires_orders_and_skips_hold_without_snapshot(tmp_path):
    settings = Settings(home=tmp_path)
    with serve_in_thread(settings) as address:
        assert "Import" in run_canship(tmp_path, "loadtest", "--server", address, status=1).stderr
    import_tables(
        settings, orders="order_id,customer_id,sku,quantity,ordered_at\n1,C,A,1,2020-01-02"
    )
    with serve_in_thread(settings) as address:
        result = run_canship(tmp_path, "loadtest", "--server", address, "--seconds", 0.3)
    assert "Hold was skipped" in result.stderr
    assert parse_call_counts(result.stdout)["all"][1] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "UNAVAILABLE"),
        (["--rate", 5, "--concurrency", 5], "only one"),
    ],
)
def test_loadtest_reports_unreachable_server_and_conflicting_options(tmp_path, options, message):
    unused_address = f"127.0.0.1:{find_free_port()}"
    assert (
        message
        in run_canship(tmp_path, "loadtest", "--server", unused_address, *options, status=1).stderr
    )
