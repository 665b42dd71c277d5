import codecs
import gzip
import json
import sys

import pytest

from memspan._otlp import json_decoder
from memspan_collector.errors import MemspanError
from memspan_collector.ingest.files import importing, json_stream
from memspan_collector.ingest.files.importing import import_file
from memspan_collector.storage import Storage
from otlp import as_json, as_protobuf, document, numbered, span


def written(number):
    record = {"id": f"m{number}", "content": f"Café №{number} 🙂"}
    return span(
        number, {"gen_ai.operation.name": "create_memory", "gen_ai.memory.records": [record]}
    )


DOCUMENTS = [document(written(number)) for number in (1, 2, 3)]
LINES = "".join(json.dumps(d, ensure_ascii=False) + "\n" for d in DOCUMENTS)
PRETTY = "".join(json.dumps(d, indent=2) + "\n" for d in DOCUMENTS)
MESSAGES = list(map(as_protobuf, DOCUMENTS))
FORMS = {
    "lines": LINES.encode(),
    "bom, crlf, blank lines": codecs.BOM_UTF8 + LINES.replace("\n", "\r\n\r\n").encode(),
    "cr": LINES.replace("\n", "\r").encode(),
    "leading newline": b"\n" + LINES.rstrip().encode(),
    "joined files": b"".join(line.encode("utf-8-sig") for line in LINES.splitlines()),
    "utf-16": LINES.encode("utf-16"),
    "utf-16 without a bom": LINES.encode("utf-16-be"),
    "pretty": PRETTY.encode(),
    "array": json.dumps(DOCUMENTS, indent="\t").encode(),
    "gzip": gzip.compress(PRETTY.encode("utf-16")),
    "protobuf": b"".join(MESSAGES),
    "gzipped protobuf": gzip.compress(b"".join(MESSAGES)),
    "length-prefixed": b"".join(len(m).to_bytes(4, "big") + m for m in MESSAGES),
}


@pytest.fixture
def take(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(json_stream, "_CHUNK", 7)  # so that values straddle reads

    def take(content):
        (tmp_path / "file").write_bytes(content)
        return import_file(Storage(folder.path), tmp_path / "file", name="upload")

    return take


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_like_the_clean_one_and_only_once(folder, take, form):
    report = take(FORMS[form])
    assert (report.added, report.rejections) == (3, [])
    assert folder.memory("m2")["content"] == "Café №2 🙂"
    again = take(FORMS["lines"])
    assert again.summary == "upload (OTLP JSON): 0 spans added, 3 already there."


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (LINES.encode()[:60], "not JSON"),
        (b'{"resourceSpans": [', "not JSON"),
        (b"[INFO] starting", "not JSON"),
        (b'{"a": "caf\xe9"}', "not UTF-8"),
        (b'{"a":' + b"[" * 100_000, "nested too deeply"),
        (b'{"orders": []}', "no resourceSpans"),
        (as_json(numbered(9) | {"traceId": "zz"}), "traceId is not 32 hex"),
        (as_json(numbered(9)).replace(b'"intValue": "1"', b'"intValue": "3"'), "upgrade"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named_and_the_rest_go_in(take, bad, cause):
    first, *rest = LINES.encode().splitlines()
    report = take(b"\n".join([first, b"", bad, *rest]))
    (problem,) = report.problems
    assert report.added == 3
    assert problem.startswith("upload, line 3: ")
    assert cause in problem


def test_a_fault_in_a_pretty_document_is_reported_once_at_its_line(take):
    lines = PRETTY.splitlines()
    lines[6] = lines[6] + "?"
    report = take("\n".join(lines).encode())
    assert (report.added, [r.line for r in report.rejections]) == (2, [7])


def test_a_value_past_the_limit_is_refused_alone(take, monkeypatch):
    monkeypatch.setattr(json_decoder, "MAX_DOCUMENT", 2**20)
    report = take(b'{"a": "' + b"x" * 2**22 + b'"}\n' + LINES.encode())
    assert (report.added, report.problems) == (3, ["upload, line 1: a value is over 1 MiB"])


def test_what_precedes_a_cut_goes_in(take):
    report = take(FORMS["protobuf"][:-9])
    assert (report.added, report.problems[0][:35]) == (2, "upload, message 3: not OTLP protobu")
    report = take(gzip.compress(LINES.encode() * 200)[:-9])
    assert report.added == 1
    assert "gzip data is cut off" in report.problems[-1]


def test_a_file_with_no_memory_spans_says_so(folder, take):
    assert "no memory spans" in take(b"").summary
    assert "no memory spans among its 1 span" in take(as_json(span(1, {"a": 1}))).summary
    assert (folder.turns(), folder.doctor()["spans"]) == ([], 0)


def test_a_missing_file_is_named_and_the_others_go_in(folder, tmp_path):
    (tmp_path / "good.jsonl").write_text(LINES, "utf-8")
    done = folder.command("import", "gone.json", "good.jsonl", cwd=tmp_path)
    assert done.returncode == 2
    assert "Cannot read gone.json: No such file" in done.stderr
    assert "good.jsonl (OTLP JSON): 3 spans added." in done.stdout
    with pytest.raises(MemspanError, match="Is a directory"):
        import_file(Storage(folder.path), tmp_path)


def test_reading_commands_load_no_server(folder):
    listing = "import sys, memspan_collector.cli.app; print(*sys.modules)"
    loaded = folder.run(sys.executable, "-c", listing).stdout.split()
    assert "typer" in loaded
    assert not {"grpc", "google.protobuf", "uvicorn", "starlette"} & set(loaded)


@pytest.mark.parametrize(
    ("filler", "cause"),
    [
        (b" " * 2**20, "over 1 MiB more blank space than JSON"),
        (b"\n" * 2**19 + as_json(DOCUMENTS[0]), "over 1 MiB more blank space than JSON"),
        (b"[" * 200_000, "lists are nested more than 32 deep"),
        (b"x" * 2**20, "an unreadable value is over 2 MiB"),
        (b"x\n" * 2**10, "100 values in a row are unreadable"),
    ],
    ids=["spaces", "spread out", "brackets", "one line", "many lines"],
)
def test_a_file_of_filler_is_given_up_early(folder, tmp_path, monkeypatch, filler, cause):
    monkeypatch.setattr(json_stream, "_MAX_SKIPPED", 2**21)
    monkeypatch.setattr(importing, "_MAX_REJECTED_IN_A_ROW", 100)
    path = tmp_path / "spans.gz"
    path.write_bytes(gzip.compress(LINES.encode()) + gzip.compress(filler) * 2_000)
    result = folder.invoke("import", str(path), "--json")
    (report,) = json.loads(result.stdout)
    assert (result.exit_code, report["added"]) == (2, 3)
    assert f"{cause}; the rest of the file was not read" in report["rejections"][-1]["cause"]


def test_a_list_that_never_closes_is_not_empty(take):
    assert "cut off" in take(b"[[ ").problems[0]
    assert take(b"[]\n" * 100).rejected == 0


def test_a_gzip_file_may_unpack_to_many_times_the_limit_on_blank_space(take):
    padded = b" " * 2**15 + json.dumps(DOCUMENTS[0], indent=500).encode()
    report = take(gzip.compress(padded * 40))
    assert (report.added, report.rejected) == (1, 0)
