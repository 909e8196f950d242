import re
import subprocess
import sys

import matplotlib

from canship.cli.reports.loadtest import render_load_test
from canship.cli.reports.rendering import create_chart, render_chart
from canship.clients.loadtest.results import LoadTestResults


def test_chart_labels_are_escaped_text_despite_user_matplotlibrc():
    label = r'<b>"$5" to $\nosuchmacro$</b>'
    with matplotlib.rc_context({"text.usetex": True}):
        axes = create_chart(height_inches=1)
        axes.barh([label], [1])
        svg = render_chart(axes, label)
    assert r'>&lt;b&gt;"$5" to $\nosuchmacro$&lt;/b&gt;</text>' in svg
    assert r'aria-label="&lt;b&gt;&#34;$5&#34; to' in svg
    assert "<b>" not in svg


def test_page_escapes_text_and_references_no_external_resource():
    results = LoadTestResults(duration_seconds=1)
    results.record_failure("Check", 0.5, "INTERNAL", "<script>alert(1)</script>")
    page = render_load_test(results, "<i>{{ 7 * 7 }}</i>")
    assert "INTERNAL: &lt;script&gt;alert(1)" in page
    assert "&lt;i&gt;{{ 7 * 7 }}" in page
    assert not re.search(r'<script|src=|href="[^#]|url\([^#]|http', page)


def test_command_line_starts_without_importing_report_libraries():
    code = "import sys, canship.cli.main; print({'matplotlib', 'jinja2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
