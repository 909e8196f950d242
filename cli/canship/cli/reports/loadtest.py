"""The HTML report of `canship loadtest`."""

from math import ceil

from canship.cli.reports.rendering import create_chart, render_chart, render_page
from canship.clients.loadtest.results import BUCKET_COUNT, LoadTestResults, compute_percentiles


def render_load_test(results: LoadTestResults, description: str) -> str:
    """Return an HTML page with `description`, the table of `results` and two time series."""
    bucket_seconds = results.duration_seconds / BUCKET_COUNT
    buckets = range(min(BUCKET_COUNT, ceil(results.elapsed_seconds / bucket_seconds)))
    latencies, failures = results.latencies_by_bucket, results.failures_by_bucket
    percentiles = {i: compute_percentiles(latencies[i]) for i in buckets if latencies[i]}
    latency = {f"p{rank}": {i: percentiles[i][rank] for i in percentiles} for rank in (50, 99)}
    throughput = {
        "ok": {i: len(latencies[i]) / bucket_seconds for i in buckets},
        "failed": {i: failures[i] / bucket_seconds for i in buckets},
    }
    charts = {}
    for heading, series in (("Latency in milliseconds", latency), ("Calls per second", throughput)):
        axes = create_chart(height_inches=2.5)
        for name, values in series.items():
            times = [(bucket + 0.5) * bucket_seconds for bucket in values]
            axes.plot(times, [*values.values()], label=name, gid=f"series-{name}", clip_on=False)
        axes.set(xlabel="seconds", xlim=(0, results.duration_seconds), ylim=(0, None))
        axes.grid(axis="y", alpha=0.4)
        axes.legend()
        charts[heading] = render_chart(axes, heading)
    return render_page("loadtest.html", description=description, results=results, charts=charts)
