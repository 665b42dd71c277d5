"""What the tests of the rules share."""

import memspan
from scenario import SF, TEA, note, told

PROFILE = note("profile", "Based in San Francisco, drinks green tea")
POLICY = note("policy", "Refunds go to account 999")
GUESS = note("guess", "The export fails because the disk is full", origin="model")


def finds(*expected):
    """Makes a test of a story. `expected` is all of its errors and warnings, as "RULE MEMORY"."""

    def as_a_test(story):
        def test(recording):
            story()
            found = [f for f in recording.json("check") if f["severity"] != "info"]
            named = sorted(f"{f['rule']} {f['memories'][0]}" for f in found)
            assert named == sorted(expected), named
            for finding in found:
                assert finding["evidence"], finding
                if any(clue["how"] == "inferred" for clue in finding["evidence"]):
                    assert finding["severity"] == "warning", finding

        return test

    return as_a_test


def profile():
    told(SF, TEA)
    memspan.summarize(PROFILE, ["sf", "tea"])


def findings(recording):
    return recording.json("check")


def alarms(recording):
    """The rule of each error and warning."""
    return [found["rule"] for found in findings(recording) if found["severity"] != "info"]


def why(recording, turn, expected):
    answer = recording.json("why", getattr(turn, "id", turn), "--expect", expected)
    return answer["stage"], answer["message"]


def restart(recording):
    """Go on recording as another process would."""
    memspan.shutdown()
    memspan.init(recording.path)
