import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.support.gateway import start_gateway_process


def test_scrape_includes_process_metrics_of_every_worker(tmp_path):
    with start_gateway_process(tmp_path, "--workers", "2") as (process, _):
        text = httpx.get(f"{process.http}/metrics", trust_env=False, timeout=60).text
        child_pids = {str(child.pid) for child in psutil.Process(process.pid).children()}
    families = {family.name: family.samples for family in text_string_to_metric_families(text)}
    for name in ("process_resident_memory_bytes", "process_cpu_seconds", "process_open_fds"):
        values = {sample.labels["pid"]: sample.value for sample in families[name]}
        assert len(values) == 2 and values.keys() <= child_pids and min(values.values()) > 0
