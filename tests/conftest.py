import os
from pathlib import Path

import certifi
import pytest
from hypothesis import settings

import memspan
from memspan import _guard
from memspan._core import session_cache
from recording import Recording

pytest.register_assert_rewrite("conformance")

os.environ.update(
    AGNO_TELEMETRY="false",
    ANONYMIZED_TELEMETRY="False",
    CREWAI_DISABLE_TELEMETRY="true",
    GRAPHITI_TELEMETRY_ENABLED="false",
    LANGSMITH_TRACING="false",
    MEM0_TELEMETRY="False",
    NO_PROXY="127.0.0.1,localhost",
)
for name in [name for name in os.environ if name.startswith(("OTEL_", "MEMSPAN_", "OPENROUTER_"))]:
    del os.environ[name]
# pytest's workers inherit a width, which would change where the CLI wraps its lines.
os.environ.pop("COLUMNS", None)
# The embedding model has to be downloaded, so only tests/providers/semantic uses it.
os.environ["MEMSPAN_EMBEDDING_MODEL"] = "off"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail if any test is skipped.")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that start a browser or ClickHouse, which `make test` leaves out."""
    for item in items:
        store = item.callspec.params.get("db") if hasattr(item, "callspec") else None
        if {"browser", "_clickhouse"} & {*item.fixturenames} or store in ("clickhouse", "cluster"):
            item.add_marker("slow")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session", autouse=True)
def _providers_write_to_a_temporary_folder(tmp_path_factory):
    os.environ["MEM0_DIR"] = str(tmp_path_factory.mktemp("mem0"))


@pytest.fixture(scope="session", autouse=True)
def _clients_load_one_certificate(tmp_path_factory):
    """Each model client reads a whole bundle when it is made, and no test reaches a public host."""
    first = "".join(Path(certifi.where()).read_text("utf-8").partition("END CERTIFICATE-----")[:2])
    (bundle := tmp_path_factory.mktemp("tls") / "one.pem").write_text(f"{first}\n", "utf-8")
    os.environ["SSL_CERT_FILE"] = str(bundle)


@pytest.fixture(autouse=True)
def swallowed():
    """Fails a test in which the guard swallowed something. One that expects it clears this."""
    _guard.swallowed.clear()
    _guard._warned.clear()
    session_cache.sessions.clear()
    yield _guard.swallowed
    memspan.shutdown()
    assert not _guard.swallowed, f"the guard swallowed {dict(_guard.swallowed)}"


@pytest.fixture
def folder(tmp_path):
    """A data folder that nothing records into yet."""
    return Recording(tmp_path / ".memspan")


@pytest.fixture
def recording(folder):
    memspan.init(folder.path)
    return folder
