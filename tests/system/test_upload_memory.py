"""A gateway's peak resident memory under the largest uploads."""

import sys

import grpc
import pytest

from tests.support.gateway import start_gateway_process
from tests.support.uploads import SCENARIOS, read_peak_megabytes, send_call


@pytest.mark.skipif(sys.platform != "linux", reason="Reads /proc.")
def test_short_row_uploads_use_bounded_memory(tmp_path):
    def run_scenario(name):
        [[call]] = SCENARIOS[name]()
        return send_call(channel, call)

    with (
        start_gateway_process(tmp_path) as (process, address),
        grpc.insecure_channel(address) as channel,
    ):
        idle_megabytes = read_peak_megabytes(process.pid)
        assert run_scenario("empty-rows-16-mib") == "INVALID_ARGUMENT"
        assert read_peak_megabytes(process.pid) - idle_megabytes < 100
        assert run_scenario("short-rows-at-limit") == "OK"
        assert read_peak_megabytes(process.pid) < 1_000
