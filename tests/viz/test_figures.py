import re
from dataclasses import replace
from functools import partial

import pytest

import memspan
import scenario
from memspan_collector import Project
from memspan_collector.history.selection import Selection
from memspan_collector.history.settings import Policy
from memspan_collector.history.status import Status
from memspan_viz.components import palette
from memspan_viz.figures import canvas, flow, funnel, lineage, operations
from memspan_viz.figures.layout import arrange, layers_of
from scenario import TEA, note, told
from viz import large_cases


def test_boxes_do_not_overlap_and_a_long_edge_goes_round_them():
    edges = [("guess", "daily"), ("daily", "weekly"), ("guess", "weekly"), ("old", "new")]
    breadths = {"guess": 100, "daily": 60, "weekly": 60, "old": 40, "new": 60}
    layout = arrange(layers_of(list(breadths), edges), edges, breadths)
    assert abs(layout.nodes["guess"].offset - layout.nodes["old"].offset) >= 70
    _, lane, _ = layout.routes[2]
    assert lane.layer == 1
    assert all(abs(lane.offset - layout.nodes[id_].offset) > 30 for id_ in ("daily", "new"))


def survey_of(recording):
    return Project(recording.path).dataset.cached_queries()


def test_labels_fit_their_width_and_stay_text():
    for text in ("WWW MMM " * 40, "住在上海" * 40, "x" * 500, "little bits " * 40):
        lines = canvas.wrap(text, 200, 3)
        assert len(lines) == 3
        assert lines[-1].endswith("…")
        assert all(150 < canvas.pixels(line) <= 200 for line in lines)
    assert canvas.line("<a>$x$ %{y}", 200) == "&lt;a&gt;&#36;x&#36; &#37;{y}"


def test_the_flow_names_a_few_hits_and_counts_them_all(recording):
    turn = large_cases.many_hits(100)
    figure = flow.draw(survey_of(recording).replay(turn, Policy.BALANCED).facts, [], 1_200)
    labels = {re.sub("<.*?>", "", label.text) for label in figure.layout.annotations}
    assert len(figure.data) == 13
    assert labels >= {"Retrieved: 100", "Selected: 40", "Dropped: 60", "60 other memories"}
    assert labels >= {"In the prompt: 20", "Left out: 80", large_cases.fact(0).content}


def test_an_unknown_load_is_not_drawn_as_left_out(recording):
    with memspan.turn("q") as turn:
        turn.retrieve("q", [TEA])
    queries = survey_of(recording)
    figures = (
        flow.draw(queries.replay(turn.id, Policy.BALANCED).facts, [], 900),
        funnel.draw(queries.usage(Selection(), 5).funnel),
    )
    assert [figure.layout.annotations[-1].text for figure in figures] == [
        "<b>Not known: 1</b>",
        "1 not known",
    ]


def test_an_inferred_link_is_dashed(recording):
    told(TEA)
    memspan.summarize(note("digest", "Morning drink: tea"), ["tea"])
    with scenario.turn() as turn:
        turn.retrieve("q", [TEA])
        turn.load([TEA])
        turn.store(note("again", "The user prefers green tea in the morning"))
    found = survey_of(recording).lineage(["tea"], None, 20, lambda found: True)
    *arrows, captions, boxes = lineage.draw(found, {}, 900).data
    assert dict(zip(captions.text, (arrow.line.dash for arrow in arrows), strict=True)) == {
        "summarised in": "solid",
        "restated<br>(inferred)": "dash",
    }
    assert [id_ for (id_,) in boxes.customdata] == ["tea", "digest", "again"]


@pytest.mark.parametrize("focus", ["guess", "digest-25", "digest-99"])
def test_a_large_lineage_is_cut_to_its_room(recording, focus):
    large_cases.deep_lineage(100)
    found = survey_of(recording).lineage(
        [focus], None, 20, partial(lineage.fits, marks={}, room=900)
    )
    assert lineage.draw(found, {}, 900).layout.width <= 900
    assert {node.id for node in found.nodes} > {"guess", focus}
    assert len(found.nodes) + found.folded == 100


def test_a_calls_prompt_comes_before_its_answer(recording):
    turn = scenario.asked(TEA)
    recorded = {op.kind: op for op in survey_of(recording).scene(turn.id)[0].operations}
    # An observed call's answer begins when the request is sent, a moment before its prompt's span.
    began = {"retrieve": 0, "turn": 1, "answer": 2, "prompt": 3}
    steps = [replace(recorded[kind], started=time, call=1) for kind, time in began.items()]
    assert [op.kind for op in operations.in_order(steps)] == [
        "turn",
        "retrieve",
        "prompt",
        "answer",
    ]


def test_every_status_has_its_own_shape():
    words = ("provisional", "supported", "canonical", "disputed", "deprecated", "quarantined")
    looks = [palette.look(Status.of(word)) for word in (*words, "expired", "forgotten", "other")]
    assert len({look.glyph for look in looks}) == len(looks)


def test_a_word_that_fits_a_line_is_not_split():
    assert canvas.wrap("I'm vegetarian, in case", 76, 5) == ["I'm", "vegetarian,", "in case"]


def test_a_search_that_may_be_lost_is_not_counted_either_way(recording):
    turn = scenario.recalled(TEA)
    (file,) = recording.spool_files()
    lines = file.read_bytes().splitlines(keepends=True)
    file.write_bytes(b"".join(line for line in lines if b'"retrieve"' not in line))
    (fact,) = survey_of(recording).replay(turn.id, Policy.BALANCED).facts
    assert fact.use.retrieved is None
    labels = {re.sub("<.*?>", "", a.text) for a in flow.draw([fact], [], 900).layout.annotations}
    assert "Retrieved: 1 not known" in labels
    assert "\n1 not known to be retrieved or not, 1 loaded" in recording.text("show", turn.id)


def test_the_label_of_an_arrow_that_passes_a_layer_covers_no_box(recording):
    told(TEA)
    memspan.store(note("first", "Drinks tea every morning", derived_from=[TEA.id]))
    memspan.store(note("second", "Has a tea habit", derived_from=["first"]))
    memspan.link(TEA, "supports", "second")
    graph = survey_of(recording).lineage(["second"], None, 10, lambda _: True)
    captions, boxes = lineage.draw(graph, {}, 360).data[-2:]
    assert "supports" in captions.text
    for y in captions.y:
        assert all(
            abs(y - at) > height / 2 for at, height in zip(boxes.y, boxes.width, strict=True)
        )
