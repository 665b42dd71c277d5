"""Nothing lost and nothing twice, whatever happens to the agent or the endpoint."""

import json
import os
import signal
import socket
import subprocess
import sys
import textwrap
import threading

import pytest

import memspan
from memspan import Record
from memspan import conventions as names
from memspan._otlp import batch_sender, delivery
from memspan._otlp.spool_files import segments
from memspan_collector import MemspanError
from otlp import collector
from recording import Recording


@pytest.fixture
def agent(tmp_path):
    """The agent's own folder, apart from the collector's."""
    return Recording(tmp_path / "agent")


def store(count, text=None, first=0):
    for number in range(first, first + count):
        memspan.store(Record(number, text))


def ids(backend):
    return sorted(map(int, backend.values(names.RECORD_ID)))


def tally(recording):
    health = recording.doctor()
    return health["spans"], health["lost_spans"], health["rejected"]


def test_a_burst_of_50000(folder, agent):
    with collector(folder) as running:
        memspan.init(agent.path, endpoint=running.url)
        store(50_000)
        assert memspan.flush(timeout=600)
    assert tally(folder) == (50_000, 0, 0)


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_the_collector_goes_down_and_comes_back(folder, agent, protocol):
    with collector(folder, "--grpc-port", "0") as running:
        ports = running.port, running.grpc_port
        endpoint = f"http://127.0.0.1:{ports[protocol == 'grpc']}"
        memspan.init(agent.path, endpoint=endpoint, protocol=protocol)
        store(100)
        assert memspan.flush()
    store(1000, first=100)
    assert not memspan.flush()
    assert agent.doctor()["export"]["waiting"] == 1000
    with collector(folder, "--grpc-port", str(ports[1]), port=ports[0]):
        assert memspan.flush()
    assert tally(folder) == (1100, 0, 0)


def start(agent, url, source):
    header = f"import memspan, os, sys, time\nmemspan.init(endpoint={url!r})\n"
    # From Python 3.12 on, a fork warns of any other thread, and so of the one that sends.
    quiet = "-Wignore:This process:DeprecationWarning"
    command = [sys.executable, quiet, "-c", header + textwrap.dedent(source)]
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, env=agent.environment, text=True, **pipes)


def test_after_kill_9_the_next_process_sends_the_rest(folder, agent):
    forever = """
        for number in range(10**6):
            memspan.store(memspan.Record(number))
            print(number + 1, flush=True)
            if number == 600:
                assert memspan.flush()
    """
    with collector(folder) as running:
        with start(agent, running.url, forever) as process:
            while int(process.stdout.readline()) < 3000:
                pass
            process.send_signal(signal.SIGKILL)
            returned = int(["3000", *process.stdout.read().split()][-1])
        memspan.init(agent.path, endpoint=running.url)
        assert memspan.flush(timeout=120)
    spans, lost, rejected = tally(folder)
    assert spans in (returned, returned + 1)  # it may have died inside one more call
    assert (lost, rejected) == (0, 0)


def test_forked_children_and_a_second_agent_send_each_span_once(agent, backend):
    source = """
        first = {}
        for child in range(2):
            if os.fork() == 0:
                for n in range(700):
                    memspan.store(memspan.Record(first + child * 700 + n))
                os._exit(0)
            os.wait()
        sys.exit(not memspan.flush(120))
    """
    with start(agent, backend.url, source.format(0)) as one:
        with start(agent, backend.url, source.format(1400)) as two:
            assert two.wait() == 0
        assert one.wait() == 0
    assert ids(backend) == list(range(2800))


def test_a_child_that_outlives_its_parent_sends_for_itself(agent, backend):
    source = """
        parent = os.getpid()
        if os.fork():
            sys.exit()
        while os.getppid() == parent:
            time.sleep(0.01)
        memspan.store(memspan.Record(1))
    """
    with start(agent, backend.url, source) as process:
        assert process.stderr.read() == ""
    assert ids(backend) == [1]


def test_exit_does_not_wait_on_an_endpoint_that_never_answers(agent):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        source = "memspan.store(memspan.Record('a'))"
        agent_environment = {**agent.environment, "OTEL_EXPORTER_OTLP_TIMEOUT": "3600"}
        done = agent.python(
            f"import memspan; memspan.init(endpoint={url!r}); {source}", env=agent_environment
        )
    assert done.returncode == 0
    assert done.stderr.count("\n") == 1
    assert "the rest wait in" in done.stderr
    assert agent.doctor()["export"]["waiting"] == 1


@pytest.mark.parametrize("status", [400, 401, 404, 429, 500, 503])
def test_an_outage_or_a_wrong_key_costs_nothing(agent, backend, caplog, status):
    backend.status = lambda body: status
    memspan.init(agent.path, endpoint=backend.url)
    store(4)
    assert not any(memspan.flush() for _ in range(10))
    assert caplog.text.count(f"HTTP {status}") == 1
    backend.status = lambda body: 200
    assert memspan.flush()
    assert ids(backend) == [0, 1, 2, 3]


def test_an_endpoint_that_refuses_everything_is_not_flooded(agent, backend):
    backend.status = lambda body: 400
    memspan.init(agent.path, endpoint=backend.url)
    store(300)
    assert not memspan.flush()
    export = agent.doctor()["export"]
    assert (export["waiting"], export["refused"]) == (300, 0)
    assert len(backend.seen) < 25
    backend.status = lambda body: 200
    assert any(memspan.flush() for _ in range(2))
    assert ids(backend) == list(range(300))


def test_a_refused_span_that_is_alone_holds_up_no_later_span(agent, backend):
    backend.status = lambda body: 400 if b"poison" in body else 200
    memspan.init(agent.path, endpoint=backend.url)
    memspan.store(Record("poison"))
    assert not memspan.flush()
    store(3)
    assert any(memspan.flush() for _ in range(10))
    assert (ids(backend), agent.doctor()["export"]["refused"]) == ([0, 1, 2], 1)


@pytest.mark.parametrize("status", [400, 429])
def test_a_flush_does_not_cut_short_the_wait_that_the_endpoint_asked_for(agent, backend, status):
    backend.status, backend.retry_after = lambda body: status, "120"
    memspan.init(agent.path, endpoint=backend.url)
    store(4)
    assert not any(memspan.flush() for _ in range(3))
    memspan.shutdown()
    assert (len(backend.seen), agent.doctor()["export"]["waiting"]) == (1, 4)


def test_it_tries_again_by_itself(agent, backend, monkeypatch):
    monkeypatch.setattr(delivery, "POLL_SECONDS", 0.01)
    statuses, through = [200, 503, 503], threading.Event()
    backend.status = lambda body: statuses.pop() if len(statuses) > 1 else through.set() or 200
    memspan.init(agent.path, endpoint=backend.url)
    store(1)
    assert through.wait(60)


@pytest.mark.parametrize("status", [400, 413, 500])
def test_a_span_that_is_refused_for_good_goes_alone(agent, backend, status):
    backend.status = lambda body: status if b"poison" in body else 200
    memspan.init(agent.path, endpoint=backend.url)
    store(20)
    memspan.store(Record("poison"))
    store(20, first=20)
    assert any(memspan.flush() for _ in range(30))
    assert ids(backend) == list(range(40))
    assert agent.doctor()["export"]["refused"] == 1


def test_a_partial_success_is_counted_and_not_sent_again(agent, backend):
    backend.rejects = 1
    memspan.init(agent.path, endpoint=backend.url)
    store(1)
    assert [memspan.flush(), memspan.flush()] == [False, True]
    assert (len(backend.seen), agent.doctor()["export"]["refused"]) == (1, 1)


def test_batches_are_bounded_in_bytes(agent, backend):
    memspan.init(agent.path, endpoint=backend.url, export_content=True)
    store(150, "many words " * 2500)
    assert memspan.flush()
    assert ids(backend) == list(range(150))
    assert max(len(body) for _, _, body, _ in backend.seen) <= batch_sender.MAX_BATCH_BYTES


def test_spans_wait_for_their_own_endpoint(agent, backend):
    backend.status = lambda body: 503
    memspan.init(agent.path, endpoint=f"{backend.url}/first")
    store(1)
    memspan.init(agent.path, endpoint=f"{backend.url}/second")
    backend.status = lambda body: 200
    assert memspan.flush()
    assert backend.spans == []


def queue_with_key(agent, backend, key, first):
    backend.status = lambda body: 401
    memspan.init(agent.path, endpoint=backend.url, headers={"Authorization": key})
    store(2, first=first)
    memspan.shutdown()
    backend.status = lambda body: 200


def test_spans_wait_for_their_own_key_which_is_not_stored(agent, backend, caplog):
    queue_with_key(agent, backend, "key-of-blue", 0)
    memspan.init(agent.path, endpoint=backend.url, headers={"Authorization": "key-of-green"})
    store(1, first=9)
    assert memspan.flush()
    assert ids(backend) == [9]
    assert "`memspan resend` sends them" in caplog.text
    files = [path for path in agent.path.rglob("*") if path.is_file()]
    assert not any(b"key-of" in bytes(path) + path.read_bytes() for path in files)
    memspan.init(agent.path, endpoint=backend.url, headers={"authorization": "key-of-blue"})
    assert memspan.flush()
    assert (ids(backend), backend.seen[-1][1]["Authorization"]) == ([0, 1, 9], "key-of-blue")


def test_resend_after_a_key_is_rotated(agent, backend):
    resend = ["resend", "--endpoint", backend.url, "--header", "Authorization=new"]
    queue_with_key(agent, backend, "old", 0)
    (old,) = (agent.path / "outbox").iterdir()
    queue_with_key(agent, backend, "another project's", 2)
    assert old.name in agent.text("resend", "--dry-run")
    with pytest.raises(MemspanError, match="Name those of these queues"):
        agent.invoke(*resend)
    backend.status = lambda body: 401
    with pytest.raises(MemspanError, match="HTTP 401"):
        agent.invoke(*resend, old.name)
    assert agent.doctor()["export"]["waiting"] == 4
    backend.status = lambda body: 200
    assert "Sent 2 spans" in agent.text(*resend, old.name)
    assert (ids(backend), backend.seen[-1][1]["Authorization"]) == ([0, 1], "new")
    assert agent.doctor()["export"]["waiting"] == 2


def test_erased_text_is_not_sent_later_but_its_span_is(agent, backend):
    backend.status = lambda body: 503
    memspan.init(agent.path, endpoint=backend.url, export_content=True, openinference=True)
    memspan.store(Record(1, "Takes insulin every morning", owner="u1"))
    memspan.store(Record(2, "Plays the cello on Sundays", owner="u2"))
    assert not memspan.flush()
    assert agent.invoke("erase", "--user", "u1", "--yes").exit_code == 0
    backend.status = lambda body: 200
    assert any(memspan.flush() for _ in range(2))
    assert ids(backend) == [1, 2]
    assert [word in str(backend.spans) for word in ("insulin", "cello")] == [False, True]


def size(folder):
    return sum(file.stat().st_size for file in folder.rglob("*.jsonl"))


def test_the_outbox_sheds_its_oldest_and_counts_them(agent, backend):
    backend.status = lambda body: 503
    memspan.init(agent.path, endpoint=backend.url, max_outbox_mb=0.1)
    store(500)
    assert size(agent.path / "outbox") < 0.11 * 2**20
    assert not memspan.flush()  # or a batch that was shed on its way could still arrive
    backend.status = lambda body: 200
    assert any(memspan.flush() for _ in range(2))
    shed = agent.doctor()["export"]["shed"]
    assert 0 < shed < 500
    assert ids(backend) == list(range(shed, 500))


def test_the_spool_sheds_its_oldest_and_counts_those_that_were_never_read(folder):
    memspan.init(folder.path, max_spool_mb=0.1)
    store(40)
    assert tally(folder) == (40, 0, 0)
    (folder.path / "spool" / "mine.jsonl").write_text("\n")
    store(500, first=40)
    assert size(folder.path / "spool") < 0.11 * 2**20
    assert (folder.path / "spool" / "mine.jsonl").exists()
    health = folder.doctor()
    assert health["shed_unread"] == health["lost_spans"] == 540 - health["spans"] > 0


def test_doctor_says_where_data_goes(folder, monkeypatch):
    assert "stay on this machine" in folder.text("doctor")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://me:hunter2@127.0.0.1:9?key=k")
    export = folder.doctor()["export"]
    assert (export["endpoint"], export["content"]) == ("http://127.0.0.1:9/v1/traces", False)
    assert "hunter2" not in folder.text("doctor") + json.dumps(export)


def test_files_keep_their_order_under_a_coarse_clock(folder):
    memspan.init(folder.path, max_spool_mb=0.1)
    store(60)
    for path in folder.spool_files():
        os.utime(path, ns=(0, 0))
    files = [path for path, _ in segments(folder.path / "spool")]
    lines = [line for path in files for line in path.read_bytes().splitlines()]
    assert len(files) > 4
    assert [f'"stringValue":"{n}"'.encode() in line for n, line in enumerate(lines)] == [True] * 60
