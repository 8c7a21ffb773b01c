"""Several files are one log."""

import io
import json
import shutil
import sys
from pathlib import Path

import polars as pl
import pytest

from models.engine.erasure import alias
from models.errors import StopoutError
from models.schema.table import SCHEMA
from producers.files import LogOptions, read_log, write_table
from producers.simulate import simulate

START = 1_772_442_000_000


@pytest.fixture
def together(tmp_path):
    """Each file is a list of rows `learner second`, with `-` for no time, and then `erase` or an id."""

    def together(*files):
        paths = [tmp_path / f"{number}.csv" for number in range(len(files))]
        for path, rows in zip(paths, files, strict=True):
            lines = ["learner_id,time,type,event_id,session_id,correct"]
            for learner, second, mark in ((*row.split(), "")[:3] for row in rows):
                time = "" if second == "-" else START + 1000 * int(second)
                lines.append(f"{learner},{time},{'erase,' if mark == 'erase' else ',' + mark},s,1")
            path.write_text("\n".join(lines))
        found = pl.concat(read_log(paths, LogOptions(extra=("type", "time"))).batches())
        second = ((pl.col("time").dt.epoch("ms") - START) // 1000).cast(pl.String).fill_null("-")
        return (
            found.select(pl.concat_str("learner_id", second, "type", separator=" ", ignore_nulls=True))
            .to_series()
            .to_list()
        )

    return together


def test_an_event_in_two_files_counts_once_but_twins_within_a_file_stay(together):
    assert together(["a 1", "a 2", "a 2"], ["a 2", "a 2", "a 3"], ["a 2"]) == ["a 1", "a 2", "a 2", "a 3"]
    assert together(["a 2"], ["a 2", "a 2"]) == ["a 2", "a 2"]


def test_ids_tell_events_apart_and_may_be_missing_on_one_side(together):
    assert together(["a 1 x"], ["a 1 y", "a 1 x"]) == ["a 1", "a 1"]
    assert together(["a 1", "a 1", "a 2"], ["a 1 x", "a 1 y"], ["a 1 y", "a 2 z"]) == ["a 1", "a 1", "a 2"]


@pytest.mark.parametrize("name", ["a", alias(b"a")])
def test_an_erasure_covers_what_is_dated_before_it_in_every_file(together, name):
    history, export = ["a 1", "b 2", "a 5", "a 7"], [f"{name} 5 erase", "a 7"]
    assert together(history, export) == together(export, history) == ["b 2", f"{name} 5 erase", "a 7"]


def test_an_erasure_without_a_time_gets_that_of_its_place(together):
    assert together(["a 1", "b 4", "a - erase", "a 9"], ["a 3"]) == ["b 4", "a 4 erase", "a 9"]
    assert together(["a 3", "a - erase", "a 1", "a 5"]) == ["a 5 erase"]
    assert together(["a - erase"], ["a 1", "b 2"]) == ["a 2 erase", "b 2"]
    assert together(["a -", "b -", "a - erase", "a -"]) == ["b -", "a - erase", "a -"]


def test_a_mapped_history_and_unmapped_exports_are_the_whole_log(tmp_path):
    events = simulate(12, 1).drop("outcome")
    history = events[:500].drop("event_id").rename({"learner_id": "user"}).with_columns(type=pl.lit("quiz"))
    history.write_csv(tmp_path / "history.csv")
    write_table([events[300:550]], tmp_path / "one.parquet")
    write_table([events[400:]], tmp_path / "two.jsonl")
    log = read_log([tmp_path], LogOptions({"learner_id": "user", "type": ""}))
    assert pl.concat(log.batches()).drop("event_id", "type").equals(events.drop("event_id", "type"))
    assert log.overlap == 350
    with pytest.raises(StopoutError, match="no column 'usr'"):
        read_log([tmp_path / "one.parquet", tmp_path / "two.jsonl"], LogOptions({"learner_id": "usr"}))


@pytest.mark.parametrize(("column", "value"), [("completed", "1"), ("outcome", "completed")])
def test_a_joined_history_is_mended_and_an_export_beside_it_is_not(tmp_path, column, value):
    live = "learner_id,session_id,correct,completed\n" + "".join(f"{n},s,0,0\n{n},s,1,1\n" for n in range(5))
    (tmp_path / "a.csv").write_text(live + "0,s,1,1\n")
    (tmp_path / "b.csv").write_text(
        f"learner_id,session_id,correct,{column},mood\n" + f"h,s,1,{value},ok\n" * 3
    )
    found = pl.concat(read_log(tmp_path, LogOptions(features={"mood": None})).batches())
    assert found["completed"].to_list() == [False, True] * 5 + [True, False, False, True]
    assert found["mood"].to_list() == [None] * 11 + ["ok"] * 3


@pytest.mark.parametrize("name", ["export.csv", "export.jsonl", "export.parquet"])
@pytest.mark.parametrize(
    "options",
    [
        LogOptions({"type": ""}),
        LogOptions({"correct": "NOT correct"}),
        LogOptions(where="topic = 'commas'"),
        LogOptions(record="body"),
    ],
    ids=["left out", "computed", "where", "record"],
)
def test_an_export_is_read_as_it_is_even_where_the_history_s_mapping_would_fit_it(tmp_path, options, name):
    old = {"learner_id": "gone", "time": START, "correct": True, "topic": "commas"}
    (tmp_path / "history.jsonl").write_text(json.dumps({"body": old} if options.record else old))
    erasure = {"learner_id": "gone", "time": START + 1, "type": "erase"}
    answer = {"learner_id": "new", "time": START + 2, "type": "submission", "correct": True}
    write_table([pl.DataFrame([erasure, answer], schema=SCHEMA)], tmp_path / name)
    log = read_log(tmp_path, options)
    rows = pl.concat(log.batches()).select("learner_id", "type", "correct").rows()
    assert (rows, log.invalid) == ([("gone", "erase", None), ("new", "submission", True)], 0)


def test_a_mapping_applies_to_exports_that_have_no_history_beside_them(tmp_path):
    events = simulate(3, 1)
    write_table([events[:20]], tmp_path / "one.parquet")
    write_table([events[20:]], tmp_path / "two.parquet")
    assert len(read_log(tmp_path, LogOptions(where="correct"))) == events["correct"].sum() < len(events)


@pytest.mark.parametrize("ending", [".csv", ".jsonl", ".parquet"])
@pytest.mark.parametrize("where", ["topic = 'commas'", "type = 'submission'", "learner_id > 5"])
def test_no_condition_leaves_out_the_erasures_of_an_export(tmp_path, where, ending):
    answer = {"learner_id": "7", "time": START, "type": "submission", "correct": True, "topic": "commas"}
    erasure = {"learner_id": alias(b"7"), "time": START + 1, "type": "erase"}
    write_table([pl.DataFrame([answer], schema=SCHEMA)], tmp_path / f"older{ending}")
    write_table([pl.DataFrame([erasure], schema=SCHEMA)], tmp_path / f"newer{ending}")
    log = read_log(tmp_path, LogOptions(where=where))
    assert (log.skipped, log.invalid) == ({"erased": 1}, 0)


@pytest.mark.parametrize("way", ["folder", "twice", "zip", "link"])
def test_the_parts_of_a_partitioned_table_do_not_overlap_and_their_folders_are_columns(tmp_path, way):
    table = tmp_path / "table"
    for name in ("learner_id=007/part-0", "learner_id=007/part-1", "learner_id=b/part-0"):
        (table / name).parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame({"time": [START], "correct": True}).write_parquet(table / f"{name}.parquet")
    (table / "_SUCCESS").touch()
    (table / ".part-0.crc").write_text("x")
    (links := tmp_path / "links").mkdir()
    (links / "table").symlink_to(table)
    (links / "loop").symlink_to(links)
    paths = {
        "folder": [table],
        "twice": [table, table, table / "learner_id=b/part-0.parquet"],
        "zip": [Path(shutil.make_archive(tmp_path / "packed", "zip", table))],
        "link": [links],
    }
    assert sorted(pl.concat(read_log(paths[way]).batches())["learner_id"]) == ["007", "007", "b"]


def test_a_link_to_nothing_in_a_folder_is_not_passed_over(tmp_path):
    (tmp_path / "a.csv").write_text("learner_id,session_id,correct\na,s,1\n")
    (tmp_path / "b.csv").symlink_to(tmp_path / "unmounted.csv")
    with pytest.raises(StopoutError, match=r"b\.csv does not exist"):
        read_log(tmp_path)


def test_an_invalid_row_is_named_with_its_file(tmp_path):
    for name, correct in ("a.csv", 1), ("b.csv", "x"):
        (tmp_path / name).write_text(f"learner_id,session_id,correct\na,s,{correct}\n")
    assert str(read_log(tmp_path).first_invalid[0]).startswith(f"{tmp_path / 'b.csv'}, line 2")


def test_standard_input_can_be_read_twice_to_settle_its_dates(monkeypatch):
    text = b"learner_id,correct,time\na,1,01/02/2026 10:00Z\na,1,01/13/2026 10:00Z\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text)))
    assert read_log(Path("-")).span[0].month == 1
