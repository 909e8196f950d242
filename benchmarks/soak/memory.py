"""Sampling of the gateway's private memory, and a test for growth."""

import statistics
import time

ROW_COUNT = 20
SAMPLES_PER_ROW = 30
MAX_GROWTH = 0.02


def sample_memory(process, minutes):
    """Return periodic samples in MB, excluding file-backed pages, and print their medians."""
    samples, started = [], time.monotonic()
    interval = 60 * minutes / (ROW_COUNT * SAMPLES_PER_ROW)
    print("minute  own MB  highest  threads  open files  CPU seconds")
    for row in range(1, ROW_COUNT + 1):
        for _ in range(SAMPLES_PER_ROW):
            time.sleep(max(0, started + interval * (len(samples) + 1) - time.monotonic()))
            memory = process.memory_info()
            samples.append((memory.rss - memory.shared) / 1e6)
        latest = samples[-SAMPLES_PER_ROW:]
        print(
            f"{minutes * row / ROW_COUNT:6.1f}{statistics.median(latest):8.0f}{max(latest):9.0f}"
            f"{process.num_threads():9}{process.num_fds():12}{sum(process.cpu_times()[:2]):13.0f}",
            flush=True,
        )
    return samples


def is_memory_stable(samples):
    """Compare and print medians by quarter. The first quarter is excluded as warm-up."""
    size = len(samples) // 4
    quarters = [statistics.median(samples[index * size :][:size]) for index in range(4)]
    growth = quarters[-1] / quarters[1] - 1
    print("Median own MB by quarter:", ", ".join(f"{median:.0f}" for median in quarters))
    print(f"From the second to the last: {growth:+.1%}. The limit is {MAX_GROWTH:+.0%}.")
    return growth <= MAX_GROWTH
