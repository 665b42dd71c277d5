import pytest

from memspan_collector.errors import MemspanError
from memspan_collector.monitor.finding_spans import SendFailure
from memspan_collector.polling import poll


class Script:
    """Plays the outcomes of steps, and notes each pause instead of waiting."""

    def __init__(self, *outcomes):
        self.outcomes, self.pauses, self.reported = list(outcomes), [], []

    def wait(self, seconds):
        self.pauses.append(seconds)
        return not self.outcomes

    def step(self):
        if isinstance(outcome := self.outcomes.pop(0), Exception):
            raise outcome
        return outcome

    def run(self, retried=Exception):
        poll(self.step, self.wait, retried, lambda error: self.reported.append(str(error)))
        return self


def test_a_step_with_more_to_do_gets_no_pause():
    assert Script(True, False).run().pauses == [0, 0, 0.5]


def test_an_outage_is_reported_once_and_tried_less_and_less_often():
    down = MemspanError("down")
    script = Script(*[down] * 7, False, down).run()
    assert script.pauses == [0, 1, 2, 4, 8, 16, 30, 30, 0.5, 1]
    assert script.reported == ["down", "down"]


def test_the_wait_that_a_server_asks_for_is_kept():
    assert Script(SendFailure("busy", 90)).run().pauses == [0, 90]
    assert Script(SendFailure("busy", None)).run().pauses == [0, 1]


def test_other_errors_end_the_loop():
    with pytest.raises(KeyError):
        Script(KeyError("bug")).run(MemspanError)
