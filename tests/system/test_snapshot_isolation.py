from canship.core.settings import Settings
from tests.support.gateway import serve_in_thread
from tests.support.snapshot_load import NOW, compute_expected_results, measure_snapshot_load


def test_check_reads_single_snapshot_during_load(tmp_path, store_url):
    with serve_in_thread(Settings(home=tmp_path, store_url=store_url, now=NOW)) as address:
        result = measure_snapshot_load(address, 5_000)
    assert result.check_seconds and result.hold_seconds
    assert result.check_results == compute_expected_results()
