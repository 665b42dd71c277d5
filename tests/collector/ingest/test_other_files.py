"""Compressed files, files with other signals, and files that are not traces at all."""

import bz2
import gzip
import io
import json
import lzma
import os
import sqlite3
import tarfile
import zipfile
from contextlib import closing

import pytest
from google.protobuf.json_format import MessageToJson, ParseDict
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from memspan._otlp import json_decoder
from memspan_collector.ingest.files import importing
from memspan_collector.ingest.files.compression import zstd
from memspan_collector.ingest.files.importing import import_file
from memspan_collector.storage import Storage
from otlp import EPOCH, TEA, as_json, as_protobuf, document, search

POINTS = {"dataPoints": [{"asInt": 3, "timeUnixNano": EPOCH}]}
# The name and description have the field numbers and lengths of a trace id and a span id.
METRIC = {"name": "process.cpu.time", "description": "CPU time", "sum": POINTS}
METRICS = ParseDict({"resourceMetrics": [{"scopeMetrics": [{"metrics": [METRIC]}]}]}, MetricsData())
RECORD = {"observedTimeUnixNano": EPOCH, "body": {"stringValue": "started"}}
LOGS = ParseDict({"resourceLogs": [{"scopeLogs": [{"logRecords": [RECORD]}]}]}, LogsData())
AS_JSON = [MessageToJson(each, indent=None).encode() for each in (METRICS, LOGS)]
AS_PROTOBUF = [METRICS.SerializeToString(), LOGS.SerializeToString()]
SPANS = as_json(search(1, TEA))


def prefixed(messages):
    return b"".join(len(message).to_bytes(4, "big") + message for message in messages)


def zipped(name):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, SPANS, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def tarred():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("spans.json"))
    return buffer.getvalue()


@pytest.fixture
def take(folder, tmp_path):
    def take(content):
        (tmp_path / "file").write_bytes(content)
        return import_file(Storage(folder.path), tmp_path / "file", name="upload")

    return take


OTHERS = {
    "a zip archive. Unpack": zipped("spans.json"),
    "an Excel or other Office document. If": zipped("[Content_Types].xml"),
    "a tar archive. Unpack": tarred(),
    "compressed with bzip2. Unpack": bz2.compress(SPANS),
    "compressed with xz. Unpack": lzma.compress(SPANS),
    "a PNG image. Download": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
    "a Parquet file. If": b"PAR1\x15\x04\x15 PAR1",
    "a web page. Download": b"<!DOCTYPE html>\n<title>Sign in</title>",
    "Zipkin's JSON. Send": json.dumps([{"traceId": "a", "id": "b", "timestamp": 1}] * 30).encode(),
    "another tool's JSON, with no resourceSpans but the keys 'name', 'version'. memspan reads": (
        b'{"name": "app", "version": "1.0"}'
    ),
    "the output of Node's console exporter": b"{\n  resource: {},\n  traceId: 'ab',\n}\n",
    "a table without Phoenix's column": b"id,name,price\n1,tea,3\n",
    "plain text. memspan reads": b"Dear diary,\nnothing happened.\n",
    "binary data of an unknown kind": bytes(range(11, 256)) + b"\1\2",
    "OpenTelemetry logs and metrics, with no traces. Import": b"\n".join(AS_JSON),
    "OpenTelemetry metrics, with no traces": AS_PROTOBUF[0],
    "OpenTelemetry logs, with no traces": prefixed([zstd.compress(AS_PROTOBUF[1])]),
}


@pytest.mark.parametrize("what", OTHERS)
def test_a_file_that_is_not_traces_is_named_once_with_what_to_do(take, what):
    report = take(OTHERS[what])
    (problem,) = report.problems
    assert problem.startswith(f"upload: it is {what}")
    assert report.summary == "upload: nothing imported."


def test_the_command_names_a_database_and_fails(folder, tmp_path):
    with closing(sqlite3.connect(tmp_path / "phoenix.db")) as database:
        database.execute("CREATE TABLE spans (id)")
    result = folder.invoke("import", str(tmp_path / "phoenix.db"))
    assert result.exit_code == 2
    assert "it is a SQLite database" in " ".join(result.output.split())


MIXED_JSON, MIXED_PROTOBUF = (
    [*AS_JSON, SPANS],
    [*AS_PROTOBUF, as_protobuf(document(search(1, TEA)))],
)
FILE_EXPORTER = {
    "json": b"\n".join(MIXED_JSON),
    "proto": prefixed(MIXED_PROTOBUF),
    "json, each message compressed": prefixed(map(zstd.compress, MIXED_JSON)),
    "proto, each message compressed": prefixed(map(zstd.compress, MIXED_PROTOBUF)),
    "json, in a frame for each line": b"".join(zstd.compress(m + b"\n") for m in MIXED_JSON),
    "proto, compressed as a whole": zstd.compress(prefixed(MIXED_PROTOBUF)),
}


@pytest.mark.parametrize("form", FILE_EXPORTER)
def test_the_file_exporters_metrics_and_logs_are_passed_over(take, form):
    report = take(FILE_EXPORTER[form])
    assert (report.skipped, report.rejections) == (2, [])
    assert report.summary.endswith("1 span added, its metrics and logs passed over.")


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs a path for a pipe")
def test_zstd_is_read_from_a_pipe(folder):
    source, sink = os.pipe()
    with open(sink, "wb") as pipe:
        pipe.write(zstd.compress(SPANS))
    with open(source):
        assert import_file(Storage(folder.path), f"/dev/fd/{source}").added == 1


def test_what_precedes_damaged_zstd_goes_in(take):
    whole, cut = zstd.compress(SPANS + b"\n"), zstd.compress(as_json(search(2, TEA)))[:-9]
    report = take(prefixed([cut, whole]))
    assert report.problems == ["upload, message 1: the message's zstd data is cut off"]
    assert report.added == 1
    report = take(whole + cut)
    assert report.problems == ["upload, line 2: the zstd data is cut off or damaged from here on"]
    assert report.known == 1


def test_zstd_that_unpacks_too_far_is_refused(take, monkeypatch):
    monkeypatch.setattr(json_decoder, "MAX_DOCUMENT", 2**20)
    frame = zstd.compress(SPANS + b" " * 2**19)
    report = take(frame * 1_000)
    assert (report.added, report.rejected) == (0, 1)
    assert "over 1 MiB and over 1,000 times its size" in report.problems[0]
    report = take(prefixed([frame] * 1_000))
    assert (report.added, [rejection.line for rejection in report.rejections]) == (1, [2])


def test_endless_metrics_are_given_up(take, monkeypatch):
    monkeypatch.setattr(importing, "_MAX_SKIPPED_IN_A_ROW", 50)
    report = take(gzip.compress(SPANS + (b"\n" + AS_JSON[0]) * 1_000))
    assert (report.added, report.skipped) == (1, 50)
    assert "50 batches in a row are metrics or logs; the rest" in report.problems[0]
