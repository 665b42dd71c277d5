"""Tool calls that are read as memory operations, from the observer to the command line."""

import json

import anthropic
import pytest
from anthropic.tools.memory import BetaLocalFilesystemMemoryTool

import memspan
import model_server
from memspan._instrument import model_calls
from memspan._text.messages import ToolCall, ToolResult
from memspan.conventions import Kind
from memspan.integrations.memory.tools import names
from memspan.integrations.memory.tools.observer import caches

TEA, BOAT = "Drinks green tea after lunch", "Lives on a houseboat in Bruges"


@pytest.fixture(autouse=True)
def new_process():
    """Call it to lose what only this process knew."""

    def clear():
        caches.facts.clear()
        caches.files.clear()

    clear()
    return clear


def use(name, arguments, result="Done.", *, user="ann", failed=False, recorded=()):
    with memspan.turn("Go on, please.", user=user) as turn:
        call = ToolCall("c1", name, arguments)
        for observer in model_calls.tool_observers:
            observer(turn._state, call, ToolResult("c1", None, result, failed), recorded)
        shown = result if isinstance(result, str) else json.dumps(result)
        turn.prompt([("user", "Go on, please."), ("tool", shown)])
        turn.answer("Very well.")
    return turn


def contents(recording, turn):
    return [row["content"] for row in recording.rows(turn).values()]


def changed(recording, turn):
    return [change["memory"] for change in recording.show(turn)["changes"]]


def alarms(recording):
    found = recording.json("check", "--fail-on", "never")
    return [(f["rule"], f["severity"]) for f in found if f["severity"] != "info"]


def stage(recording, turn, expected):
    return recording.json("why", turn.id, "--expect", expected)["stage"]


@pytest.mark.parametrize(
    ("action", "tools"),
    [
        (
            "save",
            "save_memory remember upsertMemory manage_memory store-user-fact save_note "
            "mcp__openmemory__add_memories archival_memory_insert save_recall_memory "
            "basic-memory__write_note remember_birthday memory.store mem0_add",
        ),
        (
            "search",
            "recall search_memories get_user_preferences lookupNotes memory_store_search "
            "search_recall_memories recall_facts get_all_memories search_memory_facts load_memory",
        ),
        ("forget", "forget delete_memory forgetFact delete_all_memories remove_note"),
        (
            None,
            "get_weather get_memory_usage search_web save_file product_recall_lookup read_docs "
            "get_gpu_memory get_cat_fact fact_check search_release_notes forget_password "
            "recall_email list_memory_projects search get set_memory_limit find_store",
        ),
    ],
)
def test_a_tool_is_known_by_its_name(action, tools):
    guesses = {tool: names.guessed_action(tool, {}) for tool in tools.split()}
    assert guesses == dict.fromkeys(guesses, action)


def test_arguments_and_results_rule_out_what_only_sounds_like_memory(recording):
    use("add_note", {"ticket_id": 7, "note": TEA})
    use("set_memory", {"size": 512})
    use("get_memory", {}, {"used": "3 GB", "percent": 41.5})
    use("search_nodes", {"query": "frame"}, {"nodes": [{"name": "Header"}]})
    use("create_entities", {"entities": [{"name": "Player", "mesh": "cube"}]})
    use("str_replace_editor", {"command": "view", "path": "/src/a.py"}, "     1\tpass")
    assert not recording.spans("store") + recording.spans("retrieve")


ROWS = [{"id": "7", "memory": TEA, "score": 0.9}, {"id": "8", "memory": BOAT, "score": 0.4}]
SHAPES = {
    "list": [TEA, BOAT],
    "json": json.dumps({"results": ROWS}),
    "repr": repr([TEA, BOAT]),
    "rows": repr([(1, TEA, "2025-01-02"), (2, BOAT, "2025-01-03")]),
    "text rows": [["ann", TEA], ["ann", BOAT]],
    "objects": f"[(Document(metadata={{}}, page_content={TEA!r}), 0.9), Note(text={BOAT!r})]",
    "store items": json.dumps([{"key": "k", "value": {"content": t}} for t in (TEA, BOAT)]),
    "lines": f"{TEA}\n{BOAT}",
    "bullets": f"Found 2 memories:\n- {TEA}.\n- {BOAT}.\nUse them wisely.",
    "decorated": f"1. [2025-01-02] {TEA} (score: 0.91)\n2. [home] {BOAT} (id: 8)",
    "labels": f"habit: {TEA}\nhome: {BOAT}",
    "one line": f"Here is what I remember: {TEA}; {BOAT}",
    "heading and repr": f"Memories: {[TEA, BOAT]!r}",
    "tags": f"<memories><memory id='1'>{TEA}</memory><memory>{BOAT}</memory></memories>",
    "mcp": json.dumps({"content": [{"type": "text", "text": json.dumps(ROWS)}], "isError": False}),
    "mcp parts": json.dumps([{"type": "text", "text": text} for text in (TEA, BOAT)]),
    "printed mcp": f"meta=None content=[TextContent(type='text', text={json.dumps(ROWS)!r})] "
    "structuredContent=None isError=False",
    "joined parts": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "gemini": {"result": f"- {TEA}\n- {BOAT}"},
    "markdown": "# Search Results: x\n*project: main*\n\n"
    + "".join(f"### T\n- permalink: a/b\n- score: 0.5\n- match: {t}\n\n" for t in (TEA, BOAT))
    + "---\n*2 results | page 1, page_size 10*",
}


@pytest.mark.parametrize("restart", [False, True], ids=["one process", "two processes"])
def test_a_hit_is_the_memory_that_was_saved_in_any_shape(recording, new_process, restart):
    saves = [use("remember", {"fact": text}) for text in (TEA, BOAT)]
    turns = {}
    for shape, result in SHAPES.items():
        if restart:
            new_process()
        turns[shape] = use("recall", {"query": "habits"}, result)
    expected = {changed(recording, save)[0]: True for save in saves}
    loaded = {shape: recording.column(turn, "loaded") for shape, turn in turns.items()}
    assert loaded == dict.fromkeys(SHAPES, expected)
    assert [recording.changes(id_) for id_ in expected] == [["stored"], ["stored"]]
    assert alarms(recording) == []


def test_a_saved_text_is_found_in_a_sentence_but_not_in_a_longer_fact(recording):
    for text in (TEA, BOAT):
        use("remember", {"thing": text})
    results = [f"You told me: {TEA}, {BOAT}", f"She said {TEA} on Monday", f"{TEA} with honey"]
    found = [contents(recording, use("recall", {}, result)) for result in results]
    assert found == [[TEA, BOAT], [TEA], [f"{TEA} with honey"]]


def test_an_empty_answer_is_no_hit_but_a_denial_is(recording):
    empty = [
        *("There are no relevant past conversations.", "Nothing remembered about tea"),
        *("Nothing found.", "No relevant memories found for 'tea'.", "[]", "", "None", None, []),
        *('{"results": [], "count": 0}', "I don't have any notes on that.", ["No memories yet"]),
    ]
    turns = [use("recall", {"query": "tea"}, result) for result in empty]
    assert [recording.show(turn)["searches"][0]["hits"] for turn in turns] == [[]] * len(empty)
    for text in (
        "No dairy",
        "Nothing spicy for dinner",
        "Error logs bore her",
        "Has no food preferences",
    ):
        assert recording.column(use("recall", {}, text), "loaded").popitem()[1] is True


def test_operations_are_shown_as_inferred(recording):
    save, search = use("save_note", {"text": TEA}), use("search_notes", {"query": "tea"}, [TEA])
    assert "inferred from a call of the tool search_notes" in recording.text("show", search.id)
    assert recording.show(search)["searches"][0]["inferred"] is True
    (event,) = recording.memory(changed(recording, save)[0])["history"]
    assert event["inferred"] is True
    assert event["message"] == "stored; inferred from a call of the tool save_note"


def test_what_an_adapter_recorded_is_not_recorded_again(recording):
    use("save_memory", {"text": TEA}, recorded={Kind.UPDATE})
    use("search_memory", {"query": "tea"}, [TEA], recorded={Kind.RETRIEVE})
    assert not recording.spans("store") + recording.spans("retrieve")


@pytest.mark.parametrize(
    ("result", "failed"),
    [
        ("disk full", True),
        ("Error: disk full", False),
        ("An error occurred while running the tool. Error: disk full", False),
        ('{"success": false, "error": "disk full"}', False),
        ({"content": [{"type": "text", "text": "disk full"}], "isError": True}, False),
    ],
)
def test_a_failed_call_is_a_failed_operation_and_at_most_a_warning(recording, result, failed):
    use("save_memory", {"text": TEA}, result, failed=failed)
    search = use("search_memory", {"query": "tea"}, result, failed=failed)
    assert "disk full" in recording.show(search)["searches"][0]["error"]
    assert stage(recording, search, "green tea") == "write_failed"
    assert sorted(alarms(recording)) == [("lost-write", "warning"), ("recall-failed", "warning")]


def test_users_who_save_the_same_text_have_a_memory_each(recording):
    for user in ("ann", "ben"):
        use("remember", {"fact": TEA}, user=user)
    use("forget", {"fact": TEA})
    search = use("recall", {}, [TEA], user="ben")
    assert (stage(recording, search, "green tea"), alarms(recording)) == ("loaded", [])


@pytest.mark.parametrize("result", [f"- [habit] {TEA}", [{"text": TEA, "user_id": "ann"}]])
def test_a_fact_that_reaches_another_user_is_a_leak(recording, new_process, result):
    use("remember", {"fact": TEA})
    new_process()
    use("recall", {}, result, user=None)
    assert alarms(recording) == []
    use("recall", {}, result, user="ben")
    assert alarms(recording) == [("scope-leak", "warning")]


def test_a_text_that_a_user_had_before_another_saved_it_is_no_leak(recording):
    use("recall", {}, [TEA], user="ben")
    use("remember", {"fact": TEA})
    use("recall", {}, [TEA], user="ben")
    assert alarms(recording) == []


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("forget", {"text": TEA}),
        ("forget", {"query": "green tea"}),
        ("delete_memory", {"memoryId": 41}),
        ("delete_memories", {"memory_ids": ["41"]}),
        ("manage_memory", {"action": "delete", "id": "41"}),
        ("manage_memory", {"action": "update", "id": "41", "content": "Drinks only coffee"}),
        ("core_memory_replace", {"old_content": TEA, "new_content": "Drinks only coffee"}),
        ("delete_all_memories", {}),
    ],
)
def test_a_memory_is_forgotten_or_replaced(recording, name, arguments):
    use("remember", {"fact": TEA}, "Saved with id 41.")
    use(name, arguments)
    assert stage(recording, use("recall", {}, []), "green tea") == "retired"


def test_a_forgotten_memory_that_returns_is_a_warning(recording):
    use("remember", {"fact": TEA})
    use("forget", {"fact": TEA}, "No such memory.")
    use("recall", {}, [TEA])
    assert alarms(recording) == []
    use("forget", {"fact": TEA})
    use("recall", {}, [TEA])
    assert alarms(recording) == [("forgotten-returned", "warning"), ("retired-loaded", "warning")]


def test_keys_and_values(recording, new_process):
    use("set_preference", {"preference": "seat", "value": "window"})
    save = use("set_preference", {"key": "seat", "value": "aisle"})
    for arguments, result in [
        ({}, {"seat": "aisle"}),
        ({}, "seat: aisle"),
        ({"key": "seat"}, "aisle"),
    ]:
        new_process()
        search = use("get_user_preferences", arguments, result)
        ((id_, loaded),) = recording.column(search, "loaded").items()
        assert (id_ in changed(recording, save), loaded) == (True, True)
    assert (stage(recording, search, "window seat"), alarms(recording)) == ("retired", [])


def test_a_mem0_server_says_what_it_stored(recording):
    added = {"results": [{"id": "7", "memory": TEA, "event": "ADD"}]}
    save = use("add_memories", {"text": "I always have a cup after eating"}, json.dumps(added))
    search = use("search_memory", {"query": "tea"}, json.dumps(ROWS[:1]))
    assert list(recording.rows(search)) == changed(recording, save)


def test_an_id_does_not_depend_on_a_secret(recording):
    saves = [use("remember", {"fact": f"Her key is sk-proj-{c * 12}A1b2C3d4E5f6"}) for c in "xy"]
    assert changed(recording, saves[0]) == changed(recording, saves[1])


def test_the_knowledge_graph_server(recording, new_process):
    def graph(tool, arguments, result):
        text = result if isinstance(result, str) else json.dumps(result, indent=2)
        return use(f"mcp__kg__{tool}", arguments, json.dumps({"type": "text", "text": text}))

    ida = {"name": "Ida", "entityType": "person", "observations": ["Lives in Paris", TEA]}
    joe = {"name": "Joe", "entityType": "person", "observations": [TEA]}
    knows = {"from": "Ida", "to": "Joe", "relationType": "mentors"}
    graph("create_entities", {"entities": [ida, joe]}, [ida, joe])
    graph("create_relations", {"relations": [knows]}, [knows])
    added = [{"entityName": "Joe", "addedObservations": ["Lives in Rome"]}]
    more = [{"entityName": "Joe", "contents": ["Lives in Rome", TEA]}]
    assert len(changed(recording, graph("add_observations", {"observations": more}, added))) == 1
    ignored = graph("create_entities", {"entities": [joe | {"observations": [BOAT]}]}, [])
    assert changed(recording, ignored) == []
    refused = graph("add_observations", {"observations": more}, "Entity with name Joe not found")
    assert {change["change"] for change in recording.show(refused)["changes"]} == {"failed"}
    graph("add_observations", {"observations": more}, "Added.")
    new_process()
    search = graph("search_nodes", {"query": "Ida"}, {"entities": [ida], "relations": [knows]})
    assert list(recording.column(search, "loaded").values()) == [True] * 3
    assert stage(recording, search, "Joe lives in Rome") == "not_retrieved"
    assert alarms(recording) == []
    gone = [{"entityName": "Joe", "observations": ["Lives in Rome"]}]
    graph("delete_observations", {"deletions": gone}, "Observations deleted successfully")
    graph("delete_entities", {"entityNames": ["Ida"]}, "Entities deleted successfully")
    after = graph("read_graph", {}, {"entities": [joe], "relations": []})
    stages = [stage(recording, after, text) for text in ("Rome", "Paris", "mentors", "green tea")]
    assert stages == ["retired", "retired", "retired", "loaded"]


@pytest.fixture
def memory_tool(tmp_path):
    """Runs a command with Anthropic's own implementation."""

    def run(command, path=None, *, user="ann", folder=None, **more):
        arguments = {"command": command, **({"path": path} if path else {}), **more}
        tool = BetaLocalFilesystemMemoryTool(str(tmp_path / (folder or user)))
        try:
            return use("memory", arguments, tool.call(arguments), user=user)
        except Exception as error:
            return use("memory", arguments, str(error), user=user, failed=True)

    return run


NOTES = "/memories/notes.md"


def test_a_file_is_followed_through_its_edits(recording, memory_tool, new_process):
    assert contents(recording, memory_tool("view", NOTES)) == []
    filler = "".join(f"- item number {n}\n" for n in range(300))
    memory_tool("create", NOTES, file_text=f"# Ann\n- {TEA}\n{filler}")
    memory_tool("str_replace", NOTES, old_str="green", new_str="black")
    memory_tool("insert", NOTES, insert_line=1, insert_text=f"- {BOAT}\n")
    assert contents(recording, memory_tool("view", "/memories")) == []
    part = memory_tool("view", NOTES, view_range=[2, 2])
    assert contents(recording, part) == [f"- {BOAT}"]
    new_process()
    (row,) = recording.rows(memory_tool("view", NOTES)).values()
    assert (row["version"], row["loaded"], row["in_prompt"]) == (3, True, "whole")
    assert recording.changes(row["id"]) == ["stored", "updated", "updated"]
    memory_tool("rename", old_path=NOTES, new_path="/memories/old/ann.md")
    (moved,) = recording.rows(memory_tool("view", "/memories/old/ann.md"))
    memory_tool("delete", "/memories/old")
    assert recording.changes(moved) == ["stored", "forgotten"]
    assert alarms(recording) == []


def test_an_edit_of_a_file_that_was_never_seen(recording, memory_tool, new_process):
    memory_tool("create", NOTES, file_text=f"{TEA}\n")
    new_process()
    memory_tool("insert", NOTES, insert_line=1, insert_text=BOAT)
    listing = memory_tool("view", "/memories")
    assert [stage(recording, listing, text) for text in (TEA, BOAT)] == ["not_retrieved"] * 2


def test_users_have_their_own_files_unless_the_folder_is_shared(recording, memory_tool):
    for user, text in (("ann", TEA), ("ben", BOAT)):
        memory_tool("create", NOTES, file_text=text, user=user)
    for user in ("ann", "ben"):
        (id_,) = recording.rows(memory_tool("view", NOTES, user=user))
        assert recording.changes(id_) == ["stored"]
    assert alarms(recording) == []
    memory_tool("view", NOTES, user="cal", folder="ann")
    assert alarms(recording) == [("scope-leak", "warning")]


def test_a_real_client_with_anthropics_tool_runner(recording, tmp_path):
    replies = iter(
        [
            model_server.ToolCall("memory", {"command": "create", "path": NOTES, "file_text": TEA}),
            "Noted.",
            model_server.ToolCall("memory", {"command": "view", "path": NOTES}),
            "Tea it is.",
        ]
    )
    with model_server.model_server() as server:
        server.reply = lambda request: next(replies)
        client = anthropic.Anthropic(base_url=server.root, api_key="unused")
        for text in ("Note what I drink.", "What shall I order?"):
            client.beta.messages.tool_runner(
                model="m",
                max_tokens=50,
                tools=[BetaLocalFilesystemMemoryTool(str(tmp_path / "files"))],
                messages=[{"role": "user", "content": text}],
            ).until_done()
    tell, ask = (turn["id"] for turn in recording.turns())
    assert changed(recording, tell) == ["tool/memories/notes.md"]
    assert recording.column(ask, "loaded") == {"tool/memories/notes.md": True}


def test_the_settings_name_and_exclude_tools(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "memspan.toml").write_text(
        '[memory_tools]\nsave = ["jot"]\nsearch = ["dig_*"]\nforget = ["bin"]\nexclude = ["*"]'
    )
    memspan.init(folder.path)
    save = use("mcp__crm__jot", {"line": TEA})
    assert changed(folder, use("save_memory", {"text": BOAT})) == []
    assert list(folder.rows(use("dig_up", {"about": "tea"}, TEA))) == changed(folder, save)
    assert changed(folder, use("bin", {"line": TEA})) == changed(folder, save)
