"""The tests here use the real embedding model. The first run downloads it."""

import os
import subprocess
import sys

import pytest

from memspan_collector import embedding_model

# Taken before the session's fixtures replace the certificates that a download needs.
_ONLINE = {**os.environ, "HF_HUB_DISABLE_TELEMETRY": "1"}


@pytest.fixture(scope="session")
def _downloaded():
    source = "from memspan_collector.embedding_model import *; assert load(DEFAULT)"
    subprocess.run([sys.executable, "-c", source], env=_ONLINE, check=True, timeout=600)


@pytest.fixture(autouse=True)
def _default_model(_downloaded, monkeypatch):
    monkeypatch.delenv(embedding_model.VARIABLE)
