"""The shipped configuration, alert rules and dashboard, on a real Prometheus."""

import json
import re
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import requests

from model_server import model_server
from otlp import collector
from recording import ROOT, Recording, until

HERE, EXAMPLES = Path(__file__).parent, ROOT / "examples" / "monitoring"


@contextmanager
def prometheus(folder, target, token):
    """Yield a function that runs a query. The configuration is the example, only quicker."""
    shutil.copytree(EXAMPLES, folder)
    (folder / "memspan-token").write_text(token)
    config = (folder / "prometheus.yml").read_text().replace("15s", "1s")
    config = config.replace("127.0.0.1:4318", target).replace("# authorization", "authorization")
    (folder / "prometheus.yml").write_text(config.replace("#   credentials", "  credentials"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def query(expression):
        assert server.poll() is None
        with suppress(requests.ConnectionError):
            answer = requests.get(
                f"http://{address}/api/v1/query", {"query": expression}, timeout=60
            )
            if answer.status_code != 503:  # it is starting
                answer.raise_for_status()
                return answer.json()["data"]["result"]
        return []

    options = [f"--web.listen-address={address}", f"--storage.tsdb.path={folder / 'data'}"]
    with subprocess.Popen(
        ["prometheus", "--config.file=prometheus.yml", *options], cwd=folder
    ) as server:
        try:
            yield query
        finally:
            server.kill()


def test_a_leak_in_an_unchanged_agent_fires_an_alert(folder, tmp_path):
    agent = Recording(tmp_path / "agent")
    with (
        model_server() as model,
        collector(folder, token="sesame") as running,
        prometheus(tmp_path / "prometheus", f"127.0.0.1:{running.port}", "sesame") as query,
    ):
        model.reply = lambda request: "Let me look."
        environment = agent.environment | {
            "OPENAI_BASE_URL": model.url,
            "OPENAI_API_KEY": "unused",
            "PYTHONPATH": str(ROOT / "examples"),
            "OTEL_EXPORTER_OTLP_ENDPOINT": running.url,
            "OTEL_EXPORTER_OTLP_HEADERS": "authorization=Bearer%20sesame",
        }

        def run_agent(filter_by):
            done = agent.command(
                "run", "--", sys.executable, HERE / "app.py", filter_by, env=environment
            )
            assert done.returncode == 0, done.stderr

        until(lambda: query("memspan_turns_total == 0"))
        run_agent("user_id")
        until(lambda: query("memspan_turns_total offset 3s == 2"))
        assert query("ALERTS") == []

        run_agent("agent_id")
        (alert,) = until(lambda: query('ALERTS{alertstate="firing"}'))
        labels = [alert["metric"][name] for name in ("alertname", "rule", "severity")]
        assert labels == ["MemspanLeak", "scope-leak", "critical"]

        headers = {"Authorization": "Bearer sesame"}
        scraped = running.request("GET", "/metrics", headers=headers).body
        subprocess.run(["promtool", "check", "metrics"], input=scraped, check=True)
        assert not re.search(rb"ann\b|bob|Elm", scraped)
        used = set(re.findall(r"memspan_\w+", (EXAMPLES / "alerts.yml").read_text()))
        assert {name for name in used if not query(name)} == {"memspan_unsent_findings"}
        for panel in json.loads((EXAMPLES / "dashboard.json").read_text())["panels"]:
            for target in panel["targets"]:
                expression = re.sub(r"\$__\w+", "5m", target["expr"]).replace("$job", ".+")
                assert query(expression), panel["title"]


def test_each_alert_fires_on_its_fault_and_not_on_healthy_series():
    subprocess.run(["promtool", "test", "rules", HERE / "alerts_test.yml"], check=True)
