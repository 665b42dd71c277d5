import time

import openai
import pytest
from graphiti_core.edges import EntityEdge
from graphiti_core.errors import NodeNotFoundError
from graphiti_core.nodes import EntityNode, EpisodeType
from graphiti_core.search import search_config_recipes as recipes
from graphiti_core.utils.bulk_utils import RawEpisode

import memspan
from conformance import Conformance, Subject
from model_server import model_server
from providers.graphiti.scripted_graph import Fact, Graph, year

OLD = Fact("LIVES_IN", "San Francisco", "Ada lives in San Francisco")
NEW = Fact("LIVES_IN", "Oakland", "Ada lives in Oakland", 2024, contradicts=(OLD.text,))
JOB = Fact("WORKS_AT", "Acme", "Ada works at Acme as an engineer", 2024)
# Graphiti's schema for Kuzu lacks them.
SAGA_COLUMNS = (
    *("summary STRING", "first_episode_uuid STRING", "last_episode_uuid STRING"),
    *("last_summarized_at TIMESTAMP", "last_summarized_episode_valid_at TIMESTAMP"),
)


@pytest.fixture
def graph():
    with model_server() as model:
        graph = Graph(model)
        yield graph
        graph.wait(graph.graphiti.llm_client.client.close())
        graph.wait(graph.graphiti.embedder.client.close())
        graph.graphiti.driver.client.close()
        graph.graphiti.driver.db.close()
        graph.loop.close()


class GraphitiSubject(Subject):
    def __init__(self, graph):
        self.graph, self.provider, self.wait = graph, graph.graphiti, graph.wait
        self.searches_with = (self.provider, "search")

    def write(self, text):
        self.graph.script.facts = [Fact("KEEPS", text.split()[-1], text)]
        return self.provider.add_episode("chat", text, "a chat", year(2026), group_id="ada")

    def search(self, text):
        return self.provider.search(text, group_ids=["ada"])

    def texts(self, result):
        return [edge.fact for edge in result]

    def fail(self):
        return self.provider.search("q", group_ids=["not a group!"])


class TestConformance(Conformance):
    @pytest.fixture
    def subject(self, graph):
        return GraphitiSubject(graph)


def ask(graph, keep=lambda edge: edge.invalid_at is None, groups=("ada",), user="ada"):
    with memspan.turn("Where do I live?", user=user, session="s") as turn:
        edges = graph.search("Ada lives in", group_ids=groups and list(groups))
        turn.prompt("\n".join(edge.fact for edge in edges if keep(edge)))
    return turn


def rules(recording):
    return [finding["rule"] for finding in recording.json("check")]


def test_an_episode_is_the_source_of_its_facts(recording, graph):
    episode, home, job = graph.tell(OLD, JOB)
    for fact in (home, job):
        shown = recording.memory(fact)
        assert (shown["source"], shown["owner"], len(shown["roots"])) == (episode, "ada", 1)
    assert OLD.text in recording.memory(episode)["content"]


def test_a_repeat_is_support_and_not_a_write(recording, graph):
    _, home = graph.tell(OLD)
    again, same = graph.tell(OLD)
    shown = recording.memory(home)
    assert (same, len(shown["roots"]), shown["earned"]) == (home, 2, "supported")
    assert recording.changes(home) == ["stored"]
    graph.remove_episode(again)
    ask(graph)
    assert rules(recording) == []


@pytest.mark.parametrize("facts", [[NEW], [NEW, JOB]], ids=["alone", "with another relation"])
def test_an_invalidated_fact_is_superseded_by_an_inferred_successor(recording, graph, facts):
    _, old = graph.tell(OLD)
    before = ask(graph)
    _, new, *_ = graph.tell(*facts)
    after = ask(graph)
    assert recording.memory(old)["superseded_by"] == new
    assert recording.changes(old) == ["stored", "superseded"]
    assert "memspan.inferred" in recording.spans("supersede")[0].attributes
    assert [recording.column(t, "status")[old] for t in (before, after)] == [None, "deprecated"]
    assert rules(recording) == []
    ask(graph, keep=lambda edge: True)
    (finding,) = recording.json("check")
    assert (finding["rule"], finding["memories"]) == ("retired-loaded", [old, new])


def test_an_ambiguous_pairing_names_no_successor(recording, graph):
    _, old = graph.tell(OLD)
    graph.tell(NEW, Fact("LIVES_IN", "Lisbon", "Ada spends her winters in Lisbon", 2024))
    shown = recording.memory(old)
    assert (shown["status"], shown["superseded_by"]) == ("deprecated", None)


def test_a_fact_invalidated_before_the_recording_is_retired(folder, graph):
    _, old = graph.tell(OLD)
    _, new = graph.tell(NEW)
    memspan.init(folder.path)
    turn = ask(graph, keep=lambda edge: True)
    assert folder.column(turn, "status") == {old: "expired", new: None}
    assert rules(folder) == ["retired-loaded"]


def test_a_backdated_fact_arrives_retired(recording, graph):
    _, new = graph.tell(NEW)
    _, old = graph.tell(OLD._replace(contradicts=(NEW.text,)))
    assert recording.column(ask(graph), "status") == {old: "expired", new: None}


@pytest.fixture
def far_from_utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "WEST+8")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("far_from_utc")
def test_an_end_that_is_yet_to_come_is_an_expiry(recording, graph):
    _, home = graph.tell(OLD)
    _, job = graph.tell(JOB._replace(until=2098))
    graph.tell(NEW._replace(since=2099))
    ask(graph, keep=lambda edge: edge.uuid in (home, job))
    for id_, end in ((job, "2098-01-01T00:00:00"), (home, "2099-01-01T00:00:00")):
        shown = recording.memory(id_)
        assert (shown["status"], shown["expires_at"][:19]) == (None, end)
    assert recording.spans("supersede") == []
    assert "retired-loaded" not in rules(recording)


def test_removing_an_episode_forgets_only_what_went(recording, graph):
    _, old = graph.tell(OLD)
    episode, new, job = graph.tell(NEW, JOB)
    graph.tell(JOB)
    graph.remove_episode(episode)
    statuses = [recording.memory(id_)["status"] for id_ in (episode, new, job, old)]
    assert statuses == ["forgotten", "forgotten", None, "deprecated"]
    with pytest.raises(NodeNotFoundError):
        graph.remove_episode(old)
    assert recording.memory(old)["status"] == "deprecated"


def test_a_bulk_add_and_a_triplet_invalidate_too(recording, graph):
    _, old = graph.tell(OLD)
    ada, oakland = (EntityNode(name=name, group_id="ada") for name in ("Ada", "Oakland"))
    ends = {"source_node_uuid": ada.uuid, "target_node_uuid": oakland.uuid}
    times = {"created_at": year(2026), "valid_at": year(NEW.since)}
    edge = EntityEdge(name=NEW.relation, fact=NEW.text, group_id="ada", **ends, **times)
    graph.script.facts = [NEW]
    graph.add_triplet(ada, edge, oakland)
    assert recording.memory(old)["superseded_by"] == edge.uuid
    graph.script.facts = [Fact("LIVES_IN", "Rome", "Ada lives in Rome", 2025, None, (NEW.text,))]
    raw = RawEpisode(
        name="chat",
        content="user: I moved to Rome",
        source_description="a chat",
        source=EpisodeType.message,
        reference_time=year(2025),
    )
    added = graph.add_episode_bulk([raw], group_id="ada", use_combined_extraction=False)
    rome = recording.memory(recording.memory(edge.uuid)["superseded_by"])
    assert (rome["content"], rome["source"]) == ("Ada lives in Rome", added.episodes[0].uuid)


def test_an_edges_own_save_and_delete_are_recorded(recording, graph):
    _, home = graph.tell(OLD)
    driver = graph.graphiti.driver
    edge = graph.wait(EntityEdge.get_by_uuid(driver, home))
    edge.fact = "Ada lives in Berkeley"
    graph.wait(edge.generate_embedding(graph.graphiti.embedder))
    graph.wait(edge.save(driver))
    graph.wait(edge.delete(driver))
    assert recording.changes(home) == ["stored", "updated", "forgotten"]


def test_each_kind_of_result_is_ranked_apart(recording, graph):
    episode, *facts = graph.tell(OLD, JOB)
    with memspan.turn("q") as turn:
        found = graph.search_("Ada", recipes.COMBINED_HYBRID_SEARCH_RRF, group_ids=["ada"])
    rows = recording.rows(turn)
    assert [rows[edge.uuid]["score"] for edge in found.edges] == found.edge_reranker_scores
    assert {rows[items[0].uuid]["rank"] for items in (found.edges, found.nodes)} == {1}
    assert {episode, *facts} < set(rows)
    with memspan.turn("q") as turn:
        near = {"center_node_uuid": found.edges[0].source_node_uuid}
        graph.search_("Ada", recipes.EDGE_HYBRID_SEARCH_NODE_DISTANCE, **near)
        graph.retrieve_episodes(year(2027))
        graph.get_nodes_and_edges_by_episode([episode])
    assert set(recording.column(turn, "score").values()) == {None}
    assert (rules(recording), recording.doctor()["gaps"]) == ([], {})


def test_summaries_and_their_model_calls(recording, graph):
    for column in SAGA_COLUMNS:
        graph.wait(graph.graphiti.driver.execute_query(f"ALTER TABLE Saga ADD {column}"))
    graph.tell(OLD, JOB, saga="move")
    rows, *_ = graph.wait(graph.graphiti.driver.execute_query("MATCH (s:Saga) RETURN s.uuid AS id"))
    saga = graph.summarize_saga(rows[0]["id"])
    communities, members = graph.build_communities()
    assert recording.memory(saga.uuid)["content"]["summary"] == saga.summary
    lineage = {(c.uuid, s) for c in communities for s in recording.memory(c.uuid)["derived_from"]}
    assert lineage == {(m.source_node_uuid, m.target_node_uuid) for m in members} != set()
    assert recording.turns() == []
    graph.model.reply = lambda _: 400
    with pytest.raises(openai.BadRequestError):
        graph.build_communities()
    assert recording.spans("summarize")[-1].attributes["error.type"].endswith("BadRequestError")


def test_a_failed_episode_is_a_lost_write(recording, graph):
    graph.model.reply = lambda _: 400
    with memspan.turn("q") as turn, pytest.raises(openai.BadRequestError):
        graph.tell(said="I am allergic to peanuts")
    assert recording.json("why", turn.id, "--expect", "peanuts")["stage"] == "write_failed"


def test_a_search_of_every_group_is_a_leak(recording, graph):
    with memspan.turn("I live in San Francisco", user="ada"):
        graph.tell(OLD)
    ask(graph, groups=["bob"], user="bob")
    assert rules(recording) == []
    ask(graph, groups=None, user="bob")
    assert rules(recording) == ["scope-leak"]


def test_a_healthy_agent_with_no_annotation_raises_nothing(recording, graph):
    talk = [
        ("I live in San Francisco these days", [OLD]),
        ("I have moved to Oakland, and work at Acme", [NEW, JOB]),
        ("Remind me: where is it that Ada lives?", []),
    ]
    with openai.OpenAI(base_url=graph.model.url, api_key="unused") as client:
        for said, facts in talk:
            edges = graph.search(said, group_ids=["ada"])
            known = "\n".join(edge.fact for edge in edges if edge.invalid_at is None)
            messages = [{"role": "system", "content": known}, {"role": "user", "content": said}]
            client.chat.completions.create(model="m", messages=messages, user="ada")
            graph.tell(*facts, said=f"user: {said}\nassistant: So far I know: {known}")
    turns = recording.turns()
    assert [(t["input"], t["output"]) for t in turns] == [(s, "In Oakland") for s, _ in talk]
    last = recording.show(turns[-1]["id"])
    assert {row["content"]: row["loaded"] for row in last["memories"]} == {
        OLD.text: False,
        NEW.text: True,
        JOB.text: True,
    }
    assert len(last["prompts"]) == 1
    assert rules(recording) == []
