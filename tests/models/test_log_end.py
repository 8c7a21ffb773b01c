import polars as pl
import pytest

from models.schema.table import SCHEMA
from models.scoring.offline import count
from models.training.examples import examples
from tests.kit.events import MINUTE, START, answer

LATER = START + 10**6 * MINUTE


def log_of(*events):
    return pl.DataFrame(events).cast({"time": SCHEMA["time"]})


@pytest.mark.parametrize("size", [1, 2, 3, 4, 10])
def test_a_stray_time_ends_nobodys_session_wherever_the_log_is_cut(size):
    minutes = [("bo", 0), ("ada", 1), ("ada", 9000), ("bo", 2), ("cy", 3), ("ada", 4)]
    log = log_of(*(answer(minute, learner=learner) for learner, minute in minutes))
    assert count(log.iter_slices(size), LATER).open == 3


# The stray closes the sitting, the next answer opens it again, and it goes on until the log ends.
REOPENED = [answer(minute) for minute in (0, 9000, 2, 40, 80)]


def test_a_sitting_that_was_opened_again_counts_once_and_as_no_dropout():
    counts = count([log_of(*REOPENED)], LATER)
    assert (counts.sessions, counts.open, counts.dropouts) == (1, 1, 0)


def test_a_sitting_that_was_opened_again_is_not_learned_from_as_a_dropout():
    found = examples([log_of(*REOPENED)], LATER)
    assert (len(found), found.too_late) == (0, 1)


def test_a_log_without_events_has_no_sessions():
    assert count([], LATER).sessions == 0
