import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support.browser import CHROMIUM, chromium
from support.incidents import incidents_in, written
from support.jaeger import JAEGER, Jaeger
from support.receivers import HttpReceiver

import klog2otel

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def failed_if_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI may skip nothing: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return failed_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return failed_if_skipped_in_ci((yield))


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path_factory):
    for name in list(os.environ):
        if name.upper().startswith(("OTEL_", "AWS_", "KLOG2OTEL_")) or name.upper().endswith(
            "_PROXY"
        ):
            monkeypatch.delenv(name)
    state = tmp_path_factory.mktemp("state")
    monkeypatch.setenv("XDG_STATE_HOME", str(state))
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(state.parent / "bytecode"))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "check.py").exists():
        pytest.skip("the reference logs in ../shared are not here")
    return folder


@pytest.fixture(scope="session")
def jaeger_program():
    return JAEGER if JAEGER.exists() else pytest.skip("needs Jaeger: run `make jaeger`")


@pytest.fixture
def jaeger(jaeger_program):
    with Jaeger(jaeger_program) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    pytest.importorskip("playwright", reason="needs Playwright: run `make install EXTRAS=dev`")
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    with chromium() as started:
        yield started


@pytest.fixture
def receiver():
    with HttpReceiver() as server:
        yield server


@pytest.fixture
def find_incidents(tmp_path_factory):
    """Takes the logs of one control plane by name, as `support.incidents.written` does."""
    return lambda logs: incidents_in(written(tmp_path_factory.mktemp("plane"), logs), year=2024)


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "archive"


@pytest.fixture
def run_import(archive, receiver):
    return lambda **options: klog2otel.import_archive(
        archive, **{"endpoint": receiver.url, **options}
    )
