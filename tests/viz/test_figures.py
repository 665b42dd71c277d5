from memspan_viz.layout import arrange


def test_boxes_do_not_overlap_and_a_long_edge_goes_round_them():
    edges = [("guess", "daily"), ("daily", "weekly"), ("guess", "weekly"), ("old", "new")]
    layout = arrange(["guess", "daily", "weekly", "old", "new"], edges)
    assert abs(layout.nodes["guess"].row - layout.nodes["old"].row) >= 1
    _, lane, _ = layout.routes[2]
    assert lane.column == 1
    assert all(abs(lane.row - layout.nodes[id_].row) > 0.5 for id_ in ("daily", "new"))
