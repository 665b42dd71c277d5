"""Zep's real client, against a stand-in written from the client's routes and types."""

import sys

import pytest
from zep_cloud import AddMessage, AsyncZep, EdgeInput, EdgeNodeRef, Zep
from zep_cloud.core.api_error import ApiError

import memspan
from conformance import Conformance, Subject
from service_server import Blocking, Refusal, Service, ranked, route, serving

GRAPH, THREAD, ADA = "graph-1", "thread-1", "user-ada"
TASK = {"task": {"uuid": "task-1", "status": "pending"}}
PAST, FUTURE = "2020-01-01T00:00:00Z", "2199-01-01T00:00:00Z"


class Cloud(Service):
    def __init__(self):
        self.edges, self.episodes = {}, {}
        self.context = ""

    def extract(self, fact, **fields):
        """What the service's workers do some time after an add."""
        uuid = f"edge-{len(self.edges) + 1}"
        self.edges[uuid] = {"uuid": uuid, "fact": fact, "user_uuid": ADA, **fields}
        return uuid

    def keep(self, content, **fields):
        uuid = f"episode-{len(self.episodes) + 1}"
        self.episodes[uuid] = {"uuid": uuid, "content": content, "processed": False, **fields}
        return self.episodes[uuid]

    @route("POST", "/threads/*/messages")
    def add_messages(self, given, thread):
        messages = [self.keep(**message, thread_uuid=thread) for message in given["messages"]]
        context = self.get_context(given, thread) if given.get("return_context") else {}
        return {"messages": messages, **context, **TASK}

    @route("GET", "/threads/*/context")
    @route("POST", "/graphs/*/context")
    def get_context(self, given, uuid):
        return {"context": self.context}

    @route("POST", "/graphs/*/episodes")
    def add_episode(self, given, graph):
        return {"episode": self.keep(given["data"], user_uuid=ADA), **TASK}

    @route("POST", "/graphs/*/edges")
    def add_edges(self, given, graph):
        facts = [edge["fact"] for edge in given["edges"]]
        return {"edges": [{"uuid": self.extract(fact), "fact": fact} for fact in facts], **TASK}

    @route("POST", "/graphs/*/search/*")
    def search(self, given, graph, kind):
        if graph != GRAPH:
            raise Refusal(404)
        items = getattr(self, kind).values()
        found = ranked(given["query"], items, lambda item: item.get("fact") or item["content"])
        start = int(given.get("cursor") or 0)
        end = start + int(given.get("page_size") or 50)
        page = {"items": [item | {"score": score} for score, item in found[start:end]]}
        return page | ({"next_cursor": str(end)} if end < len(found) else {})

    @route("GET", "/graphs/*/edges/*")
    @route("PATCH", "/graphs/*/edges/*")
    def edge(self, given, graph, uuid):
        self.edges[uuid] |= given
        return self.edges[uuid]

    @route("DELETE", "/graphs/*/*/*")
    def delete(self, given, graph, kind, uuid):
        del getattr(self, kind)[uuid]
        return TASK

    @route("DELETE", "/users/*")
    def delete_user(self, given, user):
        self.edges.clear()
        return TASK


@pytest.fixture
def cloud():
    with serving(Cloud()) as service:
        yield service


@pytest.fixture(params=[Zep, AsyncZep])
def client(request, cloud):
    return request.param(api_key="unused", base_url=cloud.url, max_retries=0)


@pytest.fixture
def zep(client):
    return Blocking(client)


def add_edge(client, fact):
    ends = {"source_node": EdgeNodeRef(name="Ada"), "target_node": EdgeNodeRef(name="Thing")}
    return client.graph.edge.add(GRAPH, edges=[EdgeInput(fact=fact, fact_name="HAS", **ends)])


class ZepSubject(Subject):
    def __init__(self, client):
        self.provider = client
        self.searches_with = (client.graph.with_raw_response, "search_edges")

    def write(self, text):
        return add_edge(self.provider, text)

    def search(self, text):
        return self.provider.graph.search_edges(GRAPH, query=text)

    def texts(self, result):
        return [edge.fact for edge in result.items]

    def fail(self):
        return self.provider.graph.search_edges("no-such-graph", query="q")


class TestConformance(Conformance):
    @pytest.fixture
    def subject(self, client):
        return ZepSubject(client)


def say(zep, role, text, thread=THREAD, **options):
    return zep.thread.add_messages(
        thread, messages=[AddMessage(role=role, content=text)], **options
    )


def ask(zep, question):
    with memspan.turn(question, session=THREAD, user=ADA) as turn:
        edges = zep.graph.search_edges(GRAPH, query=question).items
        turn.prompt("\n".join(edge.fact for edge in edges))
    return turn


def chat(zep, said, reply="Noted.", user="ada", thread=THREAD):
    with memspan.turn(said, session=thread, user=user) as turn:
        context = say(zep, "user", said, thread, return_context=True).context
        turn.prompt([{"role": "system", "content": context}, {"role": "user", "content": said}])
        turn.answer(reply)
        say(zep, "assistant", reply, thread)
    return turn


def why(recording, turn, expected):
    return recording.json("why", turn.id, "--expect", expected)


def test_only_the_pages_that_the_program_fetches_are_fetched_and_recorded(recording, zep, cloud):
    ids = [cloud.extract(f"Ada likes tea number {number}") for number in range(5)]
    with memspan.turn("q") as turn:
        pager = zep.graph.search_edges(GRAPH, query="tea", page_size=2)
        assert len(cloud.requests) == 1
        Blocking(pager).next_page()
    assert len(cloud.requests) == 2
    assert recording.column(turn, "rank") == dict(zip(ids[:4], (1, 2, 3, 4), strict=True))


@pytest.mark.parametrize("ended", [{"invalid_at": PAST}, {"expired_at": PAST}])
def test_an_invalidated_fact_is_retired_and_loading_it_is_found(recording, zep, cloud, ended):
    old = cloud.extract("Ada lives in San Francisco")
    before = ask(zep, "Where does Ada live?")
    cloud.edges[old] |= ended
    cloud.extract("Ada lives in Oakland")
    after = ask(zep, "Where does Ada live?")
    assert [recording.rows(turn)[old]["status"] for turn in (before, after)] == [None, "invalid"]
    (finding,) = recording.json("check")
    assert (finding["rule"], finding["turn"]) == ("retired-loaded", after.id)
    assert recording.memory(old)["superseded_by"] is None, "Zep names no successor"


def test_a_fact_that_will_end_is_live_until_then(recording, zep, cloud):
    id_ = cloud.extract("Ada rents a flat", invalid_at=FUTURE, expired_at=PAST)
    ask(zep, "flat")
    shown = recording.memory(id_)
    assert (shown["status"], shown["expires_at"][:10]) == (None, FUTURE[:10])


def test_an_episode_is_pending_and_then_the_source_of_its_facts(recording, zep, cloud):
    episode = zep.graph.episode.add(GRAPH, data="I moved to Oakland.", type="text").episode.uuid_
    assert recording.memory(episode)["pending"] is True
    waiting = why(recording, ask(zep, "Where does Ada live?"), "Oakland")
    assert (waiting["stage"], waiting["memories"]) == ("unknown", [episode])
    fact = cloud.extract("Ada lives in Oakland", episode_uuids=[episode, "a-later-one"])
    assert why(recording, ask(zep, "Where does Ada live?"), "Oakland")["stage"] == "loaded"
    shown = recording.memory(fact)
    assert (shown["source"], shown["owner"], shown["tier"]) == (episode, ADA, "semantic")
    assert recording.json("check") == []


def test_why_follows_the_fact_that_a_message_became(recording, zep, cloud):
    with memspan.turn("I moved to Oakland.", user=ADA):
        say(zep, "user", "I moved to Oakland.")
    fact = cloud.extract("Ada lives in Oakland")
    ask(zep, "Where does Ada live?")
    answer = why(recording, ask(zep, "Which city?"), "Oakland")
    assert (answer["stage"], answer["memories"]) == ("not_retrieved", [fact])


def test_a_healthy_agent_on_context_blocks_has_no_finding(recording, zep, cloud):
    chat(zep, "Hello!", "Hello!")
    chat(zep, "I live in San Francisco.")
    cloud.context = "<FACTS>\n- Ada lives in San Francisco (2020 - present)\n</FACTS>"
    chat(zep, "I moved to Oakland.")
    cloud.context = (
        "<FACTS>\n- Ada lives in San Francisco (2020 - 2024)\n"
        "- Ada lives in Oakland (2024 - present)\n</FACTS>"
    )
    asked = chat(zep, "Where do I live?", "You live in Oakland, and lived in San Francisco before.")
    (row,) = recording.show(asked)["memories"]
    assert (row["content"], row["loaded"]) == (cloud.context, True)
    assert why(recording, asked, "Oakland")["stage"] == "loaded"
    assert recording.json("check") == []
    assert recording.show(asked)["notes"] == []


def test_anothers_context_and_messages_are_not_taken_for_this_users(recording, zep, cloud):
    cloud.context = "- Bo lives in Oakland"
    chat(zep, "I live in Oakland.", user="bo", thread="thread-2")
    cloud.context = ""
    assert why(recording, chat(zep, "Where do I live?"), "Oakland")["stage"] == "other_scope"


def test_a_context_block_that_misses_the_prompt_is_found(recording, zep, cloud):
    cloud.context = "- Ada is allergic to peanuts"
    with memspan.turn("Dinner?") as turn:
        zep.thread.get_context(THREAD)
        zep.graph.get_context(GRAPH, query="dinner")
        turn.prompt("Suggest a dinner.")
    assert len(recording.show(turn)["searches"]) == 2
    assert [finding["rule"] for finding in recording.json("check")] == ["not-in-prompt"]


def test_episodes_nodes_and_query_results_are_hits(recording, zep, cloud):
    say(zep, "assistant", "You like tea.")
    with memspan.turn("q") as turn:
        zep.graph.search_episodes(GRAPH, query="tea")
        node = {"uuid": "node-1", "name": "Ada", "summary": "A cyclist"}
        cloud.canned = {"items": [node | {"episode_uuids": [], "episode_uuids_truncated": False}]}
        zep.graph.search_nodes(GRAPH, query="Ada")
        cloud.canned = {"results": {"edges": [{"uuid": "edge-9", "fact": "Ada cycles"}]}}
        zep.graph.query(graph_uuids=[GRAPH], query="sport")
    texts = {"episode-1": "You like tea.", "node-1": "A cyclist", "edge-9": "Ada cycles"}
    assert recording.column(turn, "content") == texts
    assert recording.memory("episode-1")["origin"] == "model"


def test_an_added_edge_that_no_search_needed_is_no_finding(recording, zep):
    with memspan.turn("I have a dog.", user=ADA):
        add_edge(zep, "Ada has a dog")
    ask(zep, "Which city?")
    assert recording.json("check") == []


def test_updates_and_deletes(recording, zep, cloud):
    tea, _ = cloud.extract("Ada likes tea"), cloud.extract("Ada likes jazz")
    ask(zep, "Ada")
    zep.graph.edge.update(GRAPH, tea, fact="Ada likes green tea")
    assert zep.graph.edge.get(GRAPH, tea).fact == recording.memory(tea)["content"]
    zep.graph.edge.delete(GRAPH, tea)
    assert recording.changes(tea) == ["first_seen", "updated", "forgotten"]
    assert recording.doctor()["gaps"] == {}
    zep.user.delete(ADA)
    assert why(recording, ask(zep, "Ada"), "jazz")["stage"] == "retired"


def test_refused_writes_are_lost_writes(recording, zep, cloud):
    cloud.refusal = 403
    for write in (
        lambda: say(zep, "user", "I am allergic to peanuts"),
        lambda: zep.graph.edge.update(GRAPH, "edge-1", fact="Ada is allergic to peanuts"),
    ):
        with memspan.turn("q"), pytest.raises(ApiError):
            write()
    findings = recording.json("check")
    assert [(f["rule"], "peanuts" in f["message"]) for f in findings] == [("lost-write", True)] * 2


def test_wrap_reaches_the_sub_clients_of_that_client_alone(folder, client, cloud):
    memspan.init(folder.path, instrument=False)
    other = type(client)(api_key="unused", base_url=cloud.url)
    for zep in map(Blocking, (memspan.wrap(client), other)):
        zep.thread.get_context(THREAD)
        zep.graph.episode.add(GRAPH, data="Ada likes tea", type="text")
        add_edge(zep, "Ada likes tea")
    methods = [span.attributes["memspan.method"] for span in folder.spans()]
    assert methods == ["get_context", "add", "add"]


def test_an_unchanged_program_is_recorded(folder, cloud):
    cloud.extract("Ada likes tea")
    app = (
        "import sys, zep_cloud; zep = zep_cloud.Zep(api_key='unused', base_url=sys.argv[1]);"
        f"zep.graph.search_edges({GRAPH!r}, query='tea')"
    )
    done = folder.command("run", "--", sys.executable, "-c", app, cloud.url)
    assert done.returncode == 0, done.stderr
    assert folder.memory("edge-1")["content"] == "Ada likes tea"
