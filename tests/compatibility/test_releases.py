"""The two promises of docs/reference.md, held against every release."""

import gzip
import hashlib
import importlib
import json
import re
import shutil
from importlib.metadata import version

import pytest

import memspan
from compatibility import clickhouse_dump, golden
from compatibility.release import RELEASES
from compatibility.surface import MODULES, STANDINS, quoted, source, surface
from manual import table
from otlp import collector
from recording import Recording

every_release = pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda p: p.name)
STORED_DATA = "What {0.name} stored must open the same. Fix the reader, or add a migration."


def expectations(release):
    return json.loads((release / "expected.json").read_text("utf-8"))


def names(release):
    return set((release / "surface.txt").read_text("utf-8").splitlines())


def needs_less(line, now):
    """Return whether a required argument has become optional, which breaks no program."""

    def needed(each):
        return set(re.findall(r"[\w-]+", each.partition(" needs ")[2]))

    name, is_need, _ = line.partition(" needs ")
    return any(
        needed(new) < needed(line) for new in now if is_need and new.startswith(name + is_need)
    )


def test_this_version_has_its_files():
    assert (RELEASES / version("memspan")).is_dir(), "Run `make release-files`."


def test_no_public_name_has_gone_or_changed(folder):
    test_file = RELEASES / version("memspan") / "city.memspan.json"
    now = surface(folder, golden.tell(folder), test_file)
    for release in RELEASES.iterdir():
        gone = "\n".join(sorted(line for line in names(release) - now if not needs_less(line, now)))
        assert not gone, (
            f"Programs written for {release.name} rely on these:\n{gone}\nPut them back. Add a new "
            "name beside an old one, and a new argument last and with a default. Do not edit "
            "a released surface.txt."
        )


def test_the_page_lists_every_exported_name_and_variable():
    rows = table("reference.md", "Module")
    listed = {(quoted(module)[0], name) for module, cell, _ in rows for name in quoted(cell)}
    assert listed == {(m, name) for m in MODULES for name in importlib.import_module(m).__all__}
    # The others are how `memspan ui` talks to its own server.
    read = set(re.findall(r'"(MEMSPAN_(?!VIEWER_)\w+)"', source("sdk", "collector", "viz")))
    assert read == {name for cell, _ in table("reference.md", "Variable") for name in quoted(cell)}


def spool(release, folder):
    shutil.copytree(release / "spool", folder.path / "spool")


def store(release, folder):
    folder.path.mkdir(exist_ok=True)
    database = gzip.decompress((release / "memspan.db.gz").read_bytes())
    (folder.path / "memspan.db").write_bytes(database)


def store_and_spool(release, folder):
    spool(release, folder)
    store(release, folder)


def export(release, folder):
    assert folder.invoke("import", str(release / "export.jsonl.gz")).exit_code == 0


@every_release
@pytest.mark.parametrize(
    ("restore", "findings"),
    [
        (spool, "findings"),
        (store, "judged_findings"),
        (store_and_spool, "judged_findings"),
        (export, "findings"),
    ],
)
def test_a_recording_replays_as_it_did(release, restore, findings, folder):
    restore(release, folder)
    assert_replays_as_it_did(release, findings, folder)


@every_release
@pytest.mark.parametrize("has_worker", [False, True])
def test_a_clickhouse_store_replays_as_it_did(release, has_worker, tmp_path):
    with clickhouse_dump.restored(release, tmp_path) as folder:
        if has_worker:
            assert folder.invoke("worker", "--once").exit_code == 0
        assert_replays_as_it_did(release, "findings", folder)


def assert_replays_as_it_did(release, findings, folder):
    expected = expectations(release)
    for key, value in golden.replayed(folder, expected["memories"]).items():
        assert value == expected[key], STORED_DATA.format(release)
    old_rules = names(release)
    found = [finding for finding in golden.findings(folder) if f"rule {finding[0]}" in old_rules]
    assert found == expected[findings], STORED_DATA.format(release)


@every_release
def test_a_saved_branch_opens(release, folder):
    store(release, folder)
    shutil.copytree(release / "branches", folder.path / "branches")
    turn = expectations(release)["branched_turn"]
    branch = folder.json("branch", turn, "--name", "fix", "--call", f"{STANDINS}:model")
    assert [gone["rule"] for gone in branch["findings"]["gone"]] == ["retired-loaded"]
    assert branch["rerun"]["branch"]["answers"] == ["You live in Oakland."]


@every_release
@pytest.mark.parametrize(("agent", "outcome"), [("buggy", "failed"), ("fixed", "passed")])
def test_a_saved_test_tells_the_bug_from_its_fix(release, agent, outcome, folder):
    file = str(release / "city.memspan.json")
    (result,) = folder.json("test", file, "--agent", f"{STANDINS}:{agent}")
    assert result["outcome"] == outcome


@every_release
@pytest.mark.parametrize("token", ["", "sesame"])
def test_what_waits_in_an_outbox_is_sent(release, folder, tmp_path, token):
    receiver = Recording(tmp_path / "receiver")
    headers = {"authorization": f"Bearer {token}"} if token else None
    with collector(receiver, token=token) as running:
        endpoint = f"http://127.0.0.1:{running.port}"
        key = hashlib.sha256(f"{endpoint}/v1/traces".encode()).hexdigest()[:16]
        shutil.copytree(release / "outbox", folder.path / "outbox" / key)
        memspan.init(folder.path, endpoint=endpoint, headers=headers, instrument=False)
        assert memspan.flush()
        memspan.shutdown()
        if token:  # nothing says whose key these spans were queued for
            assert receiver.doctor()["spans"] == 0
            header = f"authorization=Bearer {token}"
            folder.invoke("resend", "--endpoint", endpoint, "--header", header)
    (file,) = (release / "outbox").glob("*.jsonl")
    assert (
        receiver.project().dataset.queries().health.spans
        == len(file.read_bytes().splitlines()) - 1
        > 0
    )
