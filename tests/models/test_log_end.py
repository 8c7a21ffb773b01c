import polars as pl
import pytest

from models.schema.table import SCHEMA
from models.scoring.offline import count
from tests.kit.events import MINUTE, START, answer


@pytest.mark.parametrize("size", [1, 2, 3, 4, 10])
def test_a_stray_time_ends_nobodys_session_wherever_the_log_is_cut(size):
    minutes = [("bo", 0), ("ada", 1), ("ada", 9000), ("bo", 2), ("cy", 3), ("ada", 4)]
    log = pl.DataFrame([answer(minute, learner=learner) for learner, minute in minutes])
    batches = log.cast({"time": SCHEMA["time"]}).iter_slices(size)
    assert count(batches, START + 10**6 * MINUTE).open == 3
