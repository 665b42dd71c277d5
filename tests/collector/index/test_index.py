"""The index is a cache: whatever happens to it or to the store, answers stay right."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import pytest

import memspan
from memspan_collector import MemspanError, Project, Sighting, rule
from memspan_collector.cli import progress_bar
from memspan_collector.index import build, database, index, view
from memspan_collector.queries import search
from scenario import OAKLAND, SF, TEA, note, recalled, told


@pytest.fixture
def stale_city(recording):
    told(SF)
    memspan.supersede("sf", by=OAKLAND)
    return recalled(SF)


def rules_fired(project):
    return [found.rule for found in project.check().findings]


def checked_by(project):
    """How many scenes the next check has to look at."""
    totals = [0]
    project = Project(project.dataset.folder)
    project.dataset.progress = lambda doing, _, n: totals.append(n * (doing == "Checking"))
    project.check()
    return max(totals)


def test_a_late_span_reopens_only_the_turns_that_it_bears_on(recording):
    told(SF)
    for user in ("u2", "u3"):
        told(theirs := note(f"tea-{user}", TEA.content, owner=user), user=user)
        recalled(theirs, user=user)
    recalled(SF)
    memspan.supersede("sf", by=OAKLAND)
    late = recording.spool_bytes().splitlines(keepends=True)[-1]
    stale = recalled(SF)
    recalled(theirs, user="u3")
    memspan.shutdown()
    (file,) = recording.spool_files()
    file.write_bytes(file.read_bytes().replace(late, b""))
    project = recording.project()
    assert rules_fired(project) == ["telemetry-gap"]
    assert checked_by(project) == 0

    file.with_name("late.jsonl").write_bytes(late)
    # The span itself, the turn after it, and the write of the memory, which may have had a twin.
    assert checked_by(project) == 3
    assert [(f.rule, f.turn.id) for f in project.check().findings] == [("retired-loaded", stale.id)]


@pytest.mark.parametrize("damage", [b"", b"not a database, " * 100])
def test_a_damaged_index_is_built_again(recording, stale_city, damage):
    path = recording.project().dataset.storage.index
    path.write_bytes(damage)
    assert rules_fired(recording.project()) == ["retired-loaded"]
    assert path.read_bytes().startswith(b"SQLite")


def test_an_index_that_cannot_be_written_is_made_elsewhere(recording, stale_city):
    recording.project().dataset.storage.index.mkdir()
    assert rules_fired(recording.project()) == ["retired-loaded"]


def test_another_index_version_is_built_and_checked_again(recording, stale_city, monkeypatch):
    project = recording.project()
    assert [checked_by(project), checked_by(project)] == [3, 0]
    monkeypatch.setattr(database, "VERSION", database.VERSION + 1)
    assert checked_by(project) == 3


def test_another_release_checks_again_but_keeps_the_index(recording, stale_city, monkeypatch):
    project = recording.project()
    assert [checked_by(project), checked_by(project)] == [3, 0]
    built = database.Database(recording.path / "memspan.db.index").reset_id()
    assert view._memspan_version() == version("memspan")
    monkeypatch.setattr(view, "_memspan_version", lambda: "99.0")
    assert checked_by(project) == 3
    assert database.Database(recording.path / "memspan.db.index").reset_id() == built


def test_a_rule_of_your_own_is_never_answered_from_an_earlier_run(recording, stale_city):
    for word in ("one", "two"):
        saying = rule("mine", "error", "")(lambda scene, inquiry, word=word: [Sighting(word)])
        found = Project(recording.path, rules=[saying]).check().findings
        assert {f.message for f in found if f.rule == "mine"} == {word}


@pytest.mark.parametrize("later_turns", [0, 3])
def test_a_store_put_back_from_a_backup_is_read_afresh(recording, tmp_path, later_turns):
    store, first = recording.path / "memspan.db", told(SF)
    recording.turns()
    shutil.copy(store, backup := tmp_path / "backup")
    told(TEA)
    assert len(recording.turns()) == 2
    memspan.shutdown()
    shutil.rmtree(recording.path / "spool")
    shutil.copy(backup, store)
    memspan.init(recording.path, instrument=False)
    later = [told(OAKLAND).id for _ in range(later_turns)]
    assert [turn["id"] for turn in recording.turns()] == [first.id, *later]


def test_readers_may_catch_up_at_once(recording, stale_city, monkeypatch):
    monkeypatch.setattr(build, "SCENES_PER_BATCH", 3)
    for _ in range(20):
        recalled(SF)
    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(lambda _: rules_fired(recording.project()), range(4)))
    assert reports == [["retired-loaded"] * 21] * 4
    assert recording.project().dataset.queries().health.turns == 22


def test_why_finds_an_old_memory_among_more_than_it_reads(recording, monkeypatch):
    monkeypatch.setattr(search, "CANDIDATES", 3)
    told(note("cities", "Has visited both cities in Portugal"))
    for n in range(10):
        told(note(f"own-{n}", f"Has visited museum {n}"))
        told(note(f"other-{n}", "Has visited both cities in Portugal", owner="u2"), user="u2")
    found = recording.project().why(recalled(TEA).id, "visited a city in Portugal")
    assert (found.stage, found.memories) == ("not_retrieved", ["cities"])


def test_only_long_work_shows_progress(capsys, monkeypatch):
    clock = iter([0, 1, 11, 12, 30])
    monkeypatch.setattr(progress_bar.time, "monotonic", lambda: next(clock))
    bar = progress_bar.ProgressBar()
    for done in range(5):
        bar("Checking", done, 4)
    monkeypatch.undo()
    assert capsys.readouterr() == ("", "memspan: Checking: 50%\n")


def test_a_filter_that_is_not_utf_8_matches_nothing(recording, stale_city):
    report = recording.project().check(session=b"caf\xe9".decode(errors="surrogateescape"))
    assert (report.turns, report.findings) == (0, [])


def test_a_limit_on_turns_may_be_huge_but_not_negative(recording, stale_city):
    assert len(recording.project().turns(10**30)) == 2
    with pytest.raises(MemspanError, match="Pass None"):
        recording.project().turns(-1)


def test_a_store_has_one_index_under_any_name(recording, stale_city, tmp_path):
    recording.turns()
    (alias := tmp_path / "alias.db").symlink_to(recording.path / "memspan.db")
    assert len(recording.json("turns", "--db", str(alias))) == 2
    assert list(tmp_path.glob("alias.db*")) == [alias]


def test_a_long_check_is_shared_with_a_second_process(recording, stale_city, monkeypatch):
    def wait_for_the_other(doing, done, total):
        deadline = time.monotonic() + 60
        while doing == "Checking" and reader.view.database.value("SELECT 1 FROM unchecked"):
            assert time.monotonic() < deadline
            time.sleep(0.05)

    monkeypatch.setattr(index, "LONG_CHECK", 3)
    reader = recording.project().dataset.queries()
    project = recording.project()
    project.dataset.progress = wait_for_the_other
    assert rules_fired(project) == ["retired-loaded"]
