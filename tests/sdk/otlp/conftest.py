import pytest

from otlp_backend import running_backend


@pytest.fixture
def backend():
    with running_backend() as server:
        yield server
