"""The system's Chromium, driven by Playwright."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.processes import report_missing_program


@contextmanager
def launch_chromium():
    """Inside the context, this thread has a running event loop, so `asyncio.run` raises."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        report_missing_program("The console's tests need chromium on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--disable-gpu", "--disable-quic", "--no-proxy-server"]
        )


def get_response_sizes(page):
    """The decompressed size in bytes of each API response that `page` has received."""
    entries = page.evaluate("performance.getEntriesByType('resource').map((e) => e.toJSON())")
    return [entry["decodedBodySize"] for entry in entries if "/canship.v1." in entry["name"]]
