"""The options with which `unbraid run` and the tests start Chromium."""

import pytest

PROFILE_EVERY_TAB = (
    "--enable-features=HeapProfilerReporting:stable-probability/1.0/nonstable-probability/1.0"
    "/renderer-prob-pct/100/renderer-sampling-rate-bytes/2000"
)


@pytest.fixture(autouse=True)
def heap_profiler(monkeypatch):
    monkeypatch.setenv("UNBRAID_CHROME_FLAGS", PROFILE_EVERY_TAB)


def test_the_heap_profiler_does_not_crash_python(python):
    assert python("parse('Hello', Format()).content") == "Hello"
