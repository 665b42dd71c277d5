import sys

import pytest

import clickhouse_server
import stores
from memspan_collector.storage import Storage
from memspan_collector.store.clickhouse.address import PASSWORD_VARIABLE


@pytest.fixture(scope="session")
def _clickhouse(tmp_path_factory):
    if sys.platform == "win32":
        pytest.skip("ClickHouse's embedded engine does not run on Windows")
    with stores.clickhouse(tmp_path_factory.mktemp("clickhouse")) as server:
        yield server


@pytest.fixture
def clickhouse(_clickhouse, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, clickhouse_server.PASSWORD)
    return _clickhouse


@pytest.fixture(params=["sqlite", "clickhouse"])
def db(request, tmp_path):
    """A value for --db that names an empty store, of each kind."""
    if request.param == "sqlite":
        return str(tmp_path / "store.db")
    url = request.getfixturevalue("clickhouse").url()
    return f"{url}?cluster=two" if request.param == "cluster" else url


@pytest.fixture
def store(db, folder):
    with Storage(folder.path, db).open_to_add() as opened:
        yield opened
