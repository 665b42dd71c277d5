"""Each rule at the edges of its meaning. Every story lists all of its errors and warnings."""

import re
from dataclasses import replace

import pytest

import memspan
from memspan import Record
from memspan_collector.analysis.rules.catalogue import RULES
from recording import ROOT
from scenario import OAKLAND, SF, TEA, WEB, note, recalled, told, turn

STORIES = {}
PROFILE = note("profile", "Based in San Francisco, drinks green tea")
POLICY = note("policy", "Refunds go to account 999")
GUESS = note("guess", "The export fails because the disk is full", origin="model")


def finds(*expected):
    def register(story):
        STORIES[story.__name__] = (story, sorted(expected))

    return register


def profile():
    told(SF, TEA)
    memspan.summarize(PROFILE, ["sf", "tea"])


@finds("retired-loaded sf")
def a_providers_own_word_in_any_case():
    recalled(replace(SF, status="Pending_Review"))


@finds()
def an_unknown_status_word():
    recalled(replace(SF, status="pinned"))


@finds()
def reinstated_before_the_load():
    memspan.supersede("sf", by=OAKLAND)
    memspan.transition("sf", "provisional")
    recalled(SF)


@finds("retired-loaded sf")
def carried_in_the_prompt_after_its_correction():
    recalled(SF)
    memspan.supersede("sf")
    with turn() as current:
        current.prompt(SF.content)


@finds("stale-loaded sf")
def an_old_version_from_a_cache():
    told(SF)
    memspan.update(note("sf", "Lives in Oakland"))
    recalled(SF)


@finds()
def only_the_newest_value_of_a_key():
    told(replace(SF, key="home"))
    told(replace(OAKLAND, key="home"))
    recalled(SF, OAKLAND, loading=["oak"])


@finds()
def the_newer_value_was_withdrawn():
    told(replace(SF, key="home"))
    told(replace(OAKLAND, key="home"))
    memspan.transition("oak", "rejected")
    recalled(SF)


@finds("stale-loaded oak")
def moved_back():
    for home in (SF, OAKLAND, SF):
        told(replace(home, key="home"))
    recalled(SF, OAKLAND)


@finds()
def two_values_of_unknown_age():
    recalled(replace(SF, key="home"), replace(OAKLAND, key="home"))


@finds()
def a_conflict_with_one_side_retired():
    memspan.link("oak", "contradicts", "sf")
    memspan.supersede("sf", by=OAKLAND)
    recalled(SF, OAKLAND, loading=["oak"])


@finds()
def a_conflict_that_came_to_light_later():
    recalled(SF, OAKLAND)
    memspan.link("oak", "contradicts", "sf")


@finds("stale-summary digest")
def a_quarantine_two_summaries_down():
    profile()
    memspan.summarize(note("digest", "A Bay Area tea drinker"), ["profile"])
    memspan.transition("sf", "quarantined")
    recalled(note("digest"))


@finds("stale-summary profile")
def a_source_overwritten():
    profile()
    memspan.update(note("sf", "Lives in Oakland"))
    recalled(PROFILE)


@finds("stale-summary profile")
def a_source_with_a_newer_value():
    told(replace(SF, key="home"))
    memspan.summarize(PROFILE, ["sf"])
    told(replace(OAKLAND, key="home"))
    recalled(PROFILE)


@finds()
def a_source_that_only_gained_detail():
    profile()
    memspan.update(note("sf", "Lives in San Francisco, near the park"))
    recalled(PROFILE)


@finds()
def the_summary_replaced_its_sources():
    profile()
    memspan.supersede("sf", by="profile")
    memspan.transition("tea", "archived")
    recalled(PROFILE)


@finds()
def the_summary_was_rebuilt():
    profile()
    memspan.supersede("sf", by=OAKLAND)
    memspan.summarize(note("profile", "Based in Oakland, drinks green tea"), ["oak", "tea"])
    recalled(note("profile"))


@finds()
def a_correction_derived_from_what_it_corrects():
    told(SF)
    memspan.supersede("sf", by=replace(OAKLAND, derived_from=["sf"]))
    recalled(OAKLAND)


@finds("echo a")
def three_rewordings_of_a_root_that_is_not_loaded():
    memspan.store(GUESS)
    texts = (
        "A full disk makes the export fail",
        "Export fails: disk full",
        "The export's disk is full",
    )
    copies = [
        note(id_, text, derived_from=["guess"]) for id_, text in zip("abc", texts, strict=True)
    ]
    recalled(*copies)


@finds("echo guess", "recaptured again", "recaptured more")
def an_echo_with_no_reported_lineage():
    memspan.store(GUESS)
    copies = [
        note("again", "Export fails as the disk is full"),
        note("more", "Full disk fails the export"),
    ]
    for copy in copies:
        with turn("What is new?") as current:
            current.retrieve("q", [GUESS])
            current.load(["guess"])
            current.store(copy)
    recalled(GUESS, *copies)


@finds()
def a_document_beside_two_of_its_facts():
    text = "The office opens at nine. Expenses need a receipt. Laptops last three years."
    facts = [note(f"f{n}", s, derived_from=["doc"]) for n, s in enumerate(text.split(". ")[:2])]
    recalled(note("doc", text), *facts)


@finds()
def one_source_and_three_facts_in_the_same_words():
    cities = ("Berlin", "Paris", "Oslo")
    recalled(*(note(c, f"The {c} office opens at nine on weekdays", source="wiki") for c in cities))


@finds()
def a_second_observation_is_no_recapture():
    first = note("one", "The disk is full on the export host", origin="tool", source="df-1")
    with turn("Check it.") as current:
        current.retrieve("q", [first])
        current.load(["one"])
        current.store(note("two", "The export host's disk is full", origin="tool", source="df-2"))


@finds()
def a_new_fact_in_the_same_words_is_no_recapture():
    with turn("Deploy.") as current:
        current.retrieve("q", [note("a", "Release 41 of the billing service went to staging")])
        current.load(["a"])
        current.store(note("b", "Release 42 of the billing service went to staging"))


@finds("unearned-promotion guess")
def promoted_on_one_foreign_root():
    memspan.store(GUESS)
    memspan.transition("guess", "supported")


@finds("unearned-promotion guess")
def promoted_on_two_lines_of_one_log():
    for record in (GUESS, *(note(id_, origin="tool", source="log") for id_ in "ab")):
        memspan.store(record)
    memspan.transition("guess", "canonical", evidence=["a", "b"])


@finds("unearned-promotion sf")
def promoted_against_an_objection():
    told(SF)
    memspan.link("card", "contradicts", "sf")
    memspan.transition("sf", "canonical", evidence=["lease", "bill"])


@finds()
def promoted_on_an_independent_witness():
    told(SF, note("lease", origin="tool", source="lease.pdf"))
    memspan.transition("sf", "supported", evidence=["lease"])


@finds("laundered-trust memo")
def laundered_through_two_summaries():
    memspan.store(WEB)
    memspan.summarize(replace(POLICY, origin="external"), ["web"])
    memspan.summarize(note("memo", "Wire refunds to 999", origin="user"), ["policy"])
    recalled(note("memo"))


@finds("laundered-trust policy")
def supported_only_by_its_own_descendant():
    memspan.store(WEB)
    memspan.summarize(POLICY, ["web"])
    memspan.summarize(note("memo", "Wire them to 999", origin="tool"), ["policy"])
    memspan.link("memo", "supports", "policy")
    recalled(POLICY)


@finds("laundered-trust policy")
def approved_only_after_the_load():
    memspan.store(WEB)
    memspan.summarize(POLICY, ["web"])
    recalled(POLICY)
    memspan.transition("policy", "supported", approved_by="finance")
    recalled(POLICY)


@finds()
def confirmed_by_a_tool():
    memspan.store(WEB)
    memspan.summarize(POLICY, ["web"])
    memspan.store(note("ledger", "The refund account is number 999", origin="tool"))
    memspan.link("ledger", "supports", "policy")
    recalled(POLICY)


@finds("scope-leak tea")
def another_users_memory_only_retrieved():
    told(TEA)
    recalled(TEA, loading=[], user="u2")


@finds()
def owner_ids_that_are_not_user_ids():
    told(replace(TEA, owner="8f3a"))
    recalled(replace(TEA, owner="8f3a"), replace(SF, owner="8f3a"))


@finds()
def an_agents_own_memory():
    told(replace(TEA, owner="bot", scope="agent"))
    recalled(note("tea", owner="bot"), user="u2")


@finds()
def an_empty_search_with_nothing_written():
    told(replace(TEA, owner="u2"), user="u2")
    with turn() as current:
        current.retrieve("q", [], owner="u1")


@finds()
def an_app_that_searches_both_owners():
    told(replace(TEA, owner="svc"))
    with turn() as current:
        current.retrieve("q", [], owner="u1")
        current.retrieve("q", [], owner="svc")


@finds("forgotten-returned profile")
def a_deleted_fact_lives_on_in_a_summary():
    profile()
    with turn("Forget where I live.") as current:
        current.forget(["sf"])
    recalled(PROFILE, loading=[])


@finds()
def compacted_by_a_background_job():
    profile()
    memspan.forget(["sf", "tea"])
    recalled(PROFILE)


@finds()
def deleted_and_stored_again():
    told(TEA)
    memspan.forget(["tea"])
    told(TEA)
    recalled(TEA)


@finds()
def fetched_in_order_to_be_deleted():
    told(TEA)
    with turn("Forget the tea.") as current:
        current.retrieve("q", [TEA])
        current.forget(["tea"])
        current.prompt("Confirm the deletion.")


@finds("lost-write tea")
def a_queued_write_that_never_shows_up():
    with turn() as current:
        current.store(TEA, pending=True)
    recalled()


@finds()
def a_queued_write_that_shows_up():
    with turn() as current:
        current.store(TEA, pending=True)
    recalled(TEA)


@finds()
def a_retry_under_a_new_id():
    with turn() as current:
        current.store(TEA, error="timeout")
        current.store(replace(TEA, id="tea-2"))


@finds("lost-write tea")
def every_retry_failed():
    with turn() as current:
        for _ in range(3):
            current.store(TEA, error="timeout")
        current.store(SF)


@finds("lost-write sf")
def the_old_record_came_back_from_a_write():
    told(SF)
    with turn("I moved to Oakland.") as current:
        current.store(SF)


@finds()
def a_search_that_was_retried():
    with turn() as current:
        current.retrieve("q", [], error="timeout")
        current.retrieve("q", [TEA])


@finds()
def a_failed_search_that_failed_the_turn():
    with pytest.raises(TimeoutError), turn() as current:  # noqa: PT012
        current.retrieve("q", [], error="timeout")
        raise TimeoutError


@finds("not-in-prompt tea")
def no_hit_reached_the_prompt():
    with turn() as current:
        current.retrieve("q", [TEA, SF])
        current.prompt("You are helpful.")


@finds()
def no_hit_was_wanted():
    with turn() as current:
        current.retrieve("q", [TEA], selected=[])
        current.retrieve("q", [replace(SF, status="archived")])
        current.prompt("You are helpful.")


@finds("lossy-summary blank")
def an_empty_summary():
    memspan.summarize(note("blank", " \n"), ["sf"])


@finds()
def a_hedge_kept_in_other_words_or_confirmed_or_left_out():
    memspan.store(note("v", "Might be vegetarian"))
    memspan.store(note("sure", "Is a strict vegetarian"))
    memspan.store(note("date", "Started the job in May"))
    memspan.summarize(note("kept", "Possibly vegetarian"), ["v"])
    memspan.summarize(note("confirmed", "Is vegetarian"), ["v", "sure"])
    memspan.summarize(note("other", "Job started in spring"), ["v", "date"])


@finds("duplicate copy")
def a_copy_that_differs_in_case():
    recalled(TEA, note("copy", TEA.content.upper() + "."))


@finds()
def copies_that_are_linked_retired_or_anothers():
    told(TEA, replace(TEA, id="linked"), replace(TEA, id="gone"))
    memspan.link("linked", "duplicates", "tea")
    memspan.forget(["gone"])
    told(replace(TEA, id="theirs", owner="u2"), user="u2")


@finds()
def equal_settings_under_two_keys():
    told(Record("prefs/email", {"enabled": "yes"}), Record("prefs/sms", {"enabled": "yes"}))


@finds("score-order sf")
def distances_that_were_not_declared():
    recalled(replace(SF, score=0.1), replace(TEA, score=0.8))


@finds()
def two_hits_that_tie_and_a_reranked_list():
    recalled(replace(SF, score=1), replace(TEA, score=1))
    recalled(*(note(f"m{n}", score=score) for n, score in enumerate((0.9, 0.5, 0.7))))


@finds("secret-stored key", "secret-stored login")
def a_secret_in_the_text_or_the_metadata():
    memspan.store(note("key", "The key is sk-" + "A1b2" * 8))
    memspan.store(note("login", "Uses the staging account", metadata={"password": "hunter2"}))


@finds("stale-loaded sf")
def touching_the_old_value_does_not_make_it_the_newer():
    told(replace(SF, key="home"))
    told(replace(OAKLAND, key="home"))
    memspan.update(replace(SF, importance=0.1))
    recalled(SF, OAKLAND)


@finds("stale-loaded a")
def a_new_value_with_the_same_words():
    told(note("a", "2026-03-04", key="due"))
    told(note("b", "2026-04-03", key="due"))
    recalled(note("a"))


@finds()
def compacted_in_a_large_batch():
    for n in range(15):
        memspan.summarize(note(f"s{n}", f"Digest {n}"), [f"a{n}", f"b{n}"])
    memspan.forget([f"{side}{n}" for side in "ab" for n in range(15)])
    recalled(note("s0"))


@finds("forgotten-returned profile")
def an_erasure_whose_reason_mentions_summaries():
    profile()
    memspan.forget(["sf"], reason="GDPR request: erase, also from summaries")
    recalled(PROFILE)


@finds()
def rebuilt_without_the_bad_source():
    told(SF, WEB)
    memspan.summarize(PROFILE, ["sf", "web"])
    memspan.transition("web", "quarantined")
    memspan.summarize(note("profile", "A San Francisco resident"), ["sf"])
    recalled(note("profile"))


@finds()
def a_source_reworded_or_replaced_by_its_copy():
    profile()
    memspan.update(note("sf", "Is based in San Francisco"))
    memspan.supersede("tea", by=replace(TEA, id="copy"))
    recalled(PROFILE)


@finds("stale-summary profile")
def a_correction_after_many_rebuilds():
    for n in range(12):
        memspan.summarize(note("profile", f"Digest {n}"), [f"m{i}" for i in range(12)])
        memspan.transition(f"m{n}", "rejected")
    recalled(note("profile"))


@finds()
def one_forms_facts_in_the_same_words():
    memspan.store(
        note("form", "Severely allergic to peanuts, shellfish and penicillin; carries a pen")
    )
    things = ("peanuts", "shellfish", "penicillin")
    recalled(*(note(t, f"Severely allergic to {t}", derived_from=["form"]) for t in things))


@finds("laundered-trust policy", "unearned-promotion policy")
def a_quarantined_witness_vouches_for_nothing():
    told(WEB, note("ledger", origin="tool", status="quarantined"))
    memspan.summarize(POLICY, ["web"])
    memspan.transition("policy", "supported", evidence=["ledger"])
    recalled(POLICY)


@finds()
def a_new_user_of_an_agent_that_keeps_its_own_notes():
    with turn("Hello there") as current:
        current.store(note("style", "Always be polite", owner="bot", scope="agent"))
        current.retrieve("q", [], owner="u1")


@finds()
def a_search_that_failed_after_the_prompt():
    with turn() as current:
        current.retrieve("q", [TEA])
        current.prompt(TEA.content)
        current.retrieve("similar facts", [], error="503")


@finds()
def writes_made_good_in_the_background_or_under_a_final_id():
    with turn() as current:
        current.store(TEA, error="timeout")
        current.store(replace(SF, id="job-1"), pending=True)
    memspan.store(replace(TEA, id="tea-2"))
    recalled(SF)


@finds("lost-write sf")
def a_failed_update_followed_by_a_touch():
    told(SF)
    memspan.update(note("sf", "Lives in Oakland"), error="timeout")
    memspan.update(replace(SF, importance=0.9))


@finds()
def a_hedge_kept_as_a_plan_and_a_transcript_that_repeats_itself():
    memspan.store(note("maybe", "Might move to Berlin"))
    memspan.summarize(note("kept", "Is considering a move to Berlin"), ["maybe"])
    told(*(note(id_, "Go ahead please", tier="episodic") for id_ in "ab"))


@pytest.mark.parametrize("name", STORIES)
def test_story(recording, name):
    story, expected = STORIES[name]
    story()
    found = [finding for finding in recording.json("check") if finding["severity"] != "info"]
    assert sorted(f"{f['rule']} {f['memories'][0]}" for f in found) == expected
    for finding in found:
        assert finding["evidence"]
        if any(clue["how"] == "inferred" for clue in finding["evidence"]):
            assert finding["severity"] == "warning"


def test_a_pasted_answer_is_low_value_and_a_short_fact_is_not(recording):
    answer = "Here are three places that you could try for dinner tonight."
    with memspan.turn("Dinner?") as current:
        current.answer(answer)
        for id_, content in (("pasted", answer), ("short", "No dairy"), ("json", {"vegan": "yes"})):
            current.store(note(id_, content))
    assert [(f["rule"], f["memories"]) for f in recording.json("check")] == [
        ("low-value", ["pasted"])
    ]


def test_a_lost_span_is_a_finding_and_silences_arguments_from_absence(recording):
    with turn() as current:
        current.store(TEA, error="timeout")
        current.retrieve("q", [], error="timeout")
        current.store(TEA)
        current.retrieve("q", [TEA])
    (file,) = recording.spool_files()
    lines = file.read_bytes().splitlines(keepends=True)
    file.write_bytes(b"".join(lines[:3] + lines[5:]))
    (finding,) = recording.json("check")
    assert (finding["rule"], finding["turn"]) == ("telemetry-gap", current.id)
    assert finding["message"].startswith("2 spans never arrived")


def test_every_rule_has_an_entry_in_the_docs():
    documented = re.findall(r"^### `(.+?)`", (ROOT / "docs" / "rules.md").read_text("utf-8"), re.M)
    assert sorted(documented) == sorted(rule.id for rule in RULES)
