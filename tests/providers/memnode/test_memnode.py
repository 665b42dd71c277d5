"""memnode's real client, against a stand-in written from the client's routes and types.

The client does not type a lineage reply, so the shapes here are plausible ones, not known ones.
"""

import sys

import pytest
from memnode import MemnodeClient, MemnodeError

import memspan
from conformance import Conformance, Subject
from service_server import Refusal, Service, ranked, route, serving


class DataPlane(Service):
    def __init__(self, tenant="acme"):
        self.tenant = tenant
        self.nodes, self.procedures, self.conflicts, self.lineage = [], [], [], {}

    def node(self, props):
        old = next((n for n in self.nodes if n["props"].items() >= props.items()), None)
        if old is None:
            props = props | {"_memory_status": "provisional", "_support_count": 1}
            self.nodes.append({"node_id": len(self.nodes) + 1, "props": props})
        return (old or self.nodes[-1]) | {"created": old is None}

    def becomes(self, node_id, status):
        self.nodes[node_id - 1]["props"]["_memory_status"] = status

    @route("POST", "/v1/record")
    def record(self, given):
        if "observation" in given:
            entities = [self.node(given["observation"])]
        else:
            entities = [self.node(e["identity"]) | {"ref": e["ref"]} for e in given["entities"]]
        recorded = {"entities": entities, "relationships": given.get("relationships", [])}
        return {"tenant_id": self.tenant, "recorded": recorded}

    @route("POST", "/v1/recall")
    def recall(self, given):
        if "question" not in given:
            raise Refusal(400)
        found = ranked(given["question"], self.nodes, lambda n: n["props"].get("summary", ""))
        hits = [{"node": node, "score": score} for score, node in found]
        return {"tenant_id": self.tenant, "supporting_memories": hits, "conflicts": self.conflicts}

    @route("POST", "/v1/query")
    def query(self, given):
        return {"tenant_id": self.tenant, "nodes": self.nodes}

    @route("POST", "/v1/procedures")
    def add_procedure(self, given):
        self.procedures.append(given | {"node_id": 900})
        return self.procedures[-1]

    @route("GET", "/v1/procedures")
    def list_procedures(self, given):
        return {"procedures": self.procedures}

    @route("GET", "/v1/lineage/*")
    def trace(self, given, node_id):
        return self.lineage


@pytest.fixture
def plane():
    with serving(DataPlane()) as service:
        yield service


@pytest.fixture
def client(plane):
    return MemnodeClient(plane.url, "unused")


class MemnodeSubject(Subject):
    def __init__(self, client):
        self.provider = client
        self.searches_with = (client, "recall")

    def write(self, text):
        return self.provider.record_observation(text)

    def search(self, text):
        return self.provider.recall(text)

    def texts(self, result):
        return [hit.props["summary"] for hit in result.supporting_memories]

    def fail(self):
        return self.provider.recall()


class TestConformance(Conformance):
    @pytest.fixture
    def subject(self, client):
        return MemnodeSubject(client)


def ask(client, question):
    with memspan.turn(question, user="ada") as turn:
        hits = client.recall(question).supporting_memories
        turn.prompt("\n".join(hit.props["summary"] for hit in hits))
    return turn


def rules(recording):
    return [finding["rule"] for finding in recording.json("check")]


def test_statuses_are_as_of_each_turn_and_a_retired_one_is_found(recording, client, plane):
    client.record_observation("The deploy target is staging-east")
    turns = [ask(client, "Which deploy target?")]
    for status in ("supported", "canonical", "quarantined"):
        assert rules(recording) == []
        plane.becomes(1, status)
        turns.append(ask(client, "Which deploy target?"))
    statuses = [recording.rows(turn)["acme/1"]["status"] for turn in turns]
    assert statuses == ["provisional", "supported", "canonical", "quarantined"]
    assert rules(recording) == ["retired-loaded"]


@pytest.mark.parametrize(
    ("kind", "origin", "tier"),
    [
        (None, None, None),
        ("observed", "tool", None),
        ("reported", None, None),
        ("inferred", "model", None),
        ("hypothesized", "model", None),
        ("summary", None, None),
        ("procedural", None, "procedural"),
    ],
)
def test_epistemic_types(recording, client, kind, origin, tier):
    chosen = {"epistemic_type": kind} if kind else {}
    client.record_observation("The disk is full", source="ticket-7", **chosen)
    ask(client, "disk")
    shown = recording.memory("acme/1")
    assert (shown["origin"], shown["tier"], shown["source"]) == (origin, tier, "ticket-7")
    assert shown["metadata"]["epistemic_type"] == (kind or "observed")


def test_saying_it_again_is_the_same_memory_and_no_finding(recording, client):
    for _ in range(2):
        with memspan.turn("I like green tea.", user="ada"):
            client.record_observation("Ada likes green tea")
    assert len(recording.memory("acme/1")["versions"]) == 1
    assert rules(recording) == []


@pytest.mark.parametrize(
    ("conflict", "found"),
    [
        ("'Deploy to east' disagrees with 'Never deploy on Fridays'", ["conflict-loaded"]),
        ("'Deploy to east and west' is contested", []),
        ("2 memories disagree", []),
    ],
)
def test_a_conflict_links_only_the_two_hits_that_it_quotes(
    recording, client, plane, conflict, found
):
    for text in ("Deploy to east", "Never deploy on Fridays", "Deploy to east and west"):
        client.record_observation(text)
    plane.conflicts = [conflict]
    ask(client, "deploy")
    assert rules(recording) == found
    turn = recording.turns()[-1]["id"]
    assert recording.show(turn)["searches"][0]["reason"] == conflict
    assert f"the provider adds “{conflict}”" in " ".join(recording.text("show", turn).split())


@pytest.mark.parametrize(
    "shape",
    [
        lambda edges: {"edges": [{"from": a, "label": r, "to": b} for a, r, b in edges]},
        lambda edges: {
            "lineage": {
                "chain": [
                    {"source": {"node_id": a}, "type": r.lower(), "target": {"node_id": b}}
                    for a, r, b in edges
                ]
            }
        },
    ],
)
def test_lineage_that_the_program_fetches(recording, client, plane, shape):
    for text in ("Port is 80", "Port is 443", "The service is healthy", "Digest: all is healthy"):
        client.record_observation(text)
    plane.lineage = shape([(2, "CORRECTS", 1), (4, "DERIVED_FROM", 3)])
    assert client.memory_lineage(2) == plane.lineage
    assert recording.memory("acme/1")["superseded_by"] == "acme/2"
    assert recording.memory("acme/4")["derived_from"] == ["acme/3"]
    assert recording.doctor()["gaps"] == {}
    assert recording.doctor()["rejected"] == 0


@pytest.mark.parametrize(
    ("reply", "gaps"),
    [
        ({"node_id": 2, "edges": [], "corrects": []}, 0),
        ({"chain": [{"node_id": 1, "relation": "CORRECTS"}]}, 1),
        ({"corrects": [1]}, 1),
    ],
)
def test_lineage_of_another_shape_is_a_gap_and_never_a_guess(recording, client, plane, reply, gaps):
    client.record_observation("Port is 80")
    plane.lineage = reply
    client.memory_lineage(2)
    assert len(recording.doctor()["gaps"]) == gaps
    assert recording.changes("acme/1") == ["stored"]


def test_entities_and_their_relationships(recording, client):
    def entity(ref, port):
        return {"ref": ref, "label": "Setting", "identity": {"service": "web", "port": port}}

    client.record_entities([entity("old", 80)])
    correction = {"from_ref": "new", "to_ref": "old", "label": "SUPERSEDES"}
    client.record_entities(iter([entity("old", 80), entity("new", 443)]), [correction])
    assert recording.memory("acme/2")["content"] == {"service": "web", "port": 443}
    assert recording.changes("acme/1") == ["stored", "stored", "superseded"]


def test_queries_and_procedures_have_no_scores_and_verbs_take_node_ids(recording, client):
    client.record_observation("Port is 80")
    client.record_procedure("deploy", ["test", "push"])
    with memspan.turn("q") as turn:
        client.query("Observation")
        turn.load([client.recall_procedures("deploy")[0].node_id])
    rows = [(id_, row["score"], row["loaded"]) for id_, row in recording.rows(turn).items()]
    assert rows == [("acme/1", None, False), ("acme/900", None, True)]
    assert recording.memory("acme/900")["tier"] == "procedural"


def test_two_tenants_first_nodes_are_two_memories(recording, client):
    client.record_observation("Likes tea")
    with serving(DataPlane("zenith")) as other:
        MemnodeClient(other.url, "unused").record_observation("Likes rain")
    texts = [recording.memory(id_)["content"] for id_ in ("acme/1", "zenith/1")]
    assert texts == ["Likes tea", "Likes rain"]


@pytest.mark.parametrize("reply", [{"hits": []}, {"supporting_memories": [{"score": 1}]}])
def test_a_reply_that_the_client_fills_in_with_defaults_is_a_gap(recording, client, plane, reply):
    plane.canned = reply
    with memspan.turn("q") as turn:
        client.recall("tea")
    assert recording.show(turn)["searches"] == []
    assert len(recording.doctor()["gaps"]) == 1


def test_a_refused_write_is_a_lost_write(recording, client, plane):
    plane.refusal = 503
    with memspan.turn("q"), pytest.raises(MemnodeError):
        client.record_observation("Ada is allergic to peanuts")
    (finding,) = recording.json("check")
    assert (finding["rule"], "peanuts" in finding["message"]) == ("lost-write", True)


def test_an_unchanged_program_is_recorded(folder, plane):
    app = "import sys, memnode; memnode.MemnodeClient(sys.argv[1], 'k').record_observation('Tea')"
    done = folder.command("run", "--", sys.executable, "-c", app, plane.url)
    assert done.returncode == 0, done.stderr
    assert folder.memory("acme/1")["content"] == "Tea"
