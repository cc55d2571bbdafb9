"""The options with which `unbraid run` and the tests start Chromium."""

import subprocess

from unbraid._site.chromium import launch_options

PROFILE_EVERY_TAB = (
    "--enable-features=HeapProfilerReporting"
    ":stable-probability/1.0/nonstable-probability/1.0/renderer-prob-pct/100"
)


def test_no_tab_runs_the_heap_profiler(playwright, tmp_path, monkeypatch):
    monkeypatch.setenv("UNBRAID_CHROME_FLAGS", PROFILE_EVERY_TAB)
    with playwright.chromium.launch_persistent_context(tmp_path, **launch_options(playwright)):
        commands = subprocess.check_output(["ps", "-Aww", "-o", "args"], text=True).splitlines()
    tabs = [one for one in commands if "--type=renderer" in one and str(tmp_path) in one]
    assert tabs and not any("--subproc-heap-profiling" in one for one in tabs)
