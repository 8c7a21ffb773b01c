import bz2
import gzip
import io
import json
import lzma
import zipfile
from datetime import UTC, datetime

import cramjam
import polars as pl
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from models.errors import StopoutError
from producers.files import lines

CLEAN = (
    "learner_id,session_id,time,correct,topic,difficulty\n"
    "007,1,2020-03-01T10:00:00Z,1,Groß,0.5\n"
    "7,2,2020-03-01T10:00:05Z,0,commas,-1.25\n"
)
EXPECTED = [
    ("007", "1", datetime(2020, 3, 1, 10, tzinfo=UTC), True, "Groß", 0.5),
    ("7", "2", datetime(2020, 3, 1, 10, 0, 5, tzinfo=UTC), False, "commas", -1.25),
]
CELLS = [line.split(",") for line in CLEAN.splitlines()]
RECORDS = [dict(zip(CELLS[0], row, strict=True)) for row in CELLS[1:]]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
HEAD = "learner_id,session_id,correct,topic\n"


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return buffer.getvalue()


SAVED = {
    "clean.csv": CLEAN,
    "semicolons.csv": CLEAN.replace(",", ";").replace(".", ","),
    "tabs.txt": CLEAN.replace(",", "\t"),
    "pipes.csv": CLEAN.replace(",", "|"),
    "windows.CSV": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old-mac.csv": CLEAN.replace("\n", "\r"),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "titled.csv": 'Export of "March, 2020\n\nsep=,\n' + CLEAN,
    "described.csv": "Sorted by,learner_id\n" + CLEAN,
    "joined.csv": CLEAN.replace("\n7,", "\n\ufeff" + CLEAN.splitlines()[0] + "\n7,"),
    "odd-names.csv": CLEAN.replace("difficulty", "difficulty,*,^a.*$") + "\n\n",
    "odd-names.jsonl": JSON_LINES.replace("{", '{"*": 1, "^a.*$": 2, '),
    "gaps.csv": CLEAN.replace("\n", "\n\n,,,,,\n  \n"),
    "headers.csv": CLEAN.replace("learner_id", " Learner ID ").replace("session_id", "sessionId"),
    "words.csv": CLEAN.replace("Z,1", "Z,Yes").replace("Z,0", "Z,FALSE"),
    "spaced.csv": CLEAN.replace(",", ", "),
    "quoted.csv": "\n".join(",".join(f'"{cell}"' for cell in row) for row in CELLS),
    "quoted-and-spaced.csv": "\n".join(", ".join(f'"{cell}"' for cell in row) for row in CELLS),
    "trailing.csv": CLEAN.replace("5\n", "5,,,\n"),
    "floated-ids.csv": CLEAN.replace(",1,2020", ",1.0,2020").replace(",2,2020", ",2.0,2020"),
    "glob [1]*.csv": CLEAN,
    "packed.csv.bz2": bz2.compress(CLEAN.encode()),
    "packed.csv.xz": lzma.compress(CLEAN.encode()),
    "packed.csv.zst": bytes(cramjam.zstd.compress(CLEAN.encode())),
    "packed-without-saying": gzip.compress(CLEAN.encode()),
    "packed.zip": zipped({"log.csv": CLEAN, "__MACOSX/._log.csv": "x"}),
    "one-after-another.json": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "broken-anywhere.json": json.dumps(RECORDS).replace("}, ", "},\n"),
    "lines.jsonl": JSON_LINES,
    "windows.jsonl": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "two-spellings.jsonl": JSON_LINES.replace("learner_id", "LearnerId", 1),
    "packed.jsonl.gz": gzip.compress(JSON_LINES.encode()),
    "array.json": json.dumps(RECORDS),
    "pretty.json": json.dumps(RECORDS, indent=2),
    "no-extension": JSON_LINES,
}


def workbook(**sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "dd/mm/yyyy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return buffer.getvalue()


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, name):
    log = read(SAVED[name], name)
    assert (log.rows.rows(), log.invalid) == (EXPECTED, 0)


def test_parquet_keeps_its_types_and_its_text(read, tmp_path):
    frame = pl.DataFrame(EXPECTED, schema=CELLS[0], orient="row")
    frame.cast({"session_id": pl.Float64, "topic": pl.Categorical, "correct": pl.Int8}).write_parquet(
        tmp_path / "log [1].parquet"
    )
    assert read(None, "log [1].parquet").rows.rows() == EXPECTED


def test_a_workbook_is_read_from_the_sheet_and_row_that_hold_the_header(read):
    rows = [[a, int(b), time.replace(tzinfo=None), *rest] for a, b, time, *rest in EXPECTED]
    data = workbook(Notes=[["About"]], Log=[[], ["Title"], CELLS[0], rows[0], [], rows[1], ["x", 1, 5]])
    log = read(data, "log.xlsx", timezone="UTC")
    assert log.rows.rows() == EXPECTED
    assert [(each.line, each.field) for each in log.first_invalid] == [(7, "time")]


def test_a_workbook_with_two_logs_asks_for_the_sheet(read):
    data = workbook(March=CELLS, April=[CELLS[0], [12345678901234, 1, 1583056800123, 1]])
    with pytest.raises(StopoutError, match=r"'March', 'April'.*--sheet"):
        read(data, "log.xlsx")
    row = read(data, "log.xlsx", sheet="April").rows.row(0)
    assert row[:3] == ("12345678901234", "1", datetime(2020, 3, 1, 10, 0, 0, 123000, UTC))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_needs_its_flag(read, encoding):
    with pytest.raises(StopoutError, match="--encoding"):
        read(CLEAN.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding).rows.rows() == EXPECTED


def test_foreign_columns_are_mapped_left_out_or_carried_along(read):
    text = "User,Task,Type,OK,School\n1,2,quiz,1,North\n"
    with pytest.raises(StopoutError, match=r"'User', 'Task'.*--map learner_id=COLUMN"):
        read(text)
    columns = {"learner_id": "user", "session_id": "Task", "correct": "OK", "type": ""}
    log = read(text, columns=columns, extra=("school",))
    assert log.rows.to_dicts() == [{"learner_id": "1", "session_id": "2", "correct": True, "school": "North"}]
    assert log.ignored == ["Type"]
    assert read(text, columns=columns | {"topic": "Type"}).rows["topic"].to_list() == ["quiz"]


@pytest.mark.parametrize(
    ("content", "name", "options", "message"),
    [
        ("", "a.csv", {}, "is empty"),
        (" \n", "a.jsonl", {}, "is empty"),
        (None, "a.csv", {}, "does not exist"),
        ("learner_id,time\n", "a.csv", {}, "--map correct=COLUMN"),
        ("learner_id,correct\n", "a.csv", {}, "--map time=COLUMN"),
        (CLEAN, "a.csv", {"columns": {"phase": "part"}}, "no column 'part'"),
        (CLEAN, "a.csv", {"columns": {"item_id": "learner_id"}}, "needs `learner_id`.* to another field"),
        (CLEAN, "a.csv", {"columns": {"correct": ""}}, "needs `correct`, whose column --map leaves out"),
        (JSON_LINES, "a.jsonl", {"extra": ("school",)}, "no column 'school'"),
        (HEAD[:-1] + ",Topic\na,s,1,x,y\n", "a.csv", {}, "several columns for `topic`"),
        (HEAD + 'a,s,1,"open\nb,s,1,x\n', "a.csv", {}, "quote out of place.* line 2"),
        (gzip.compress(CLEAN.encode())[:-12], "a.csv.gz", {}, "damaged or cut short"),
        (b"PAR1 and no more", "a.parquet", {}, "damaged or cut short"),
        (b"PK\x03\x04 and no more", "a.xlsx", {}, "not a workbook"),
        (b"\x28\xb5\x2f\xfd", "a.csv.zst", {}, "damaged or cut short"),
        (zipped({"_SUCCESS": ""}), "a.zip", {}, "without files"),
        (b"7z\xbc\xaf and no more", "a.7z", {}, "Unpack it"),
        (json.dumps(RECORDS, indent=2)[:-9], "a.json", {}, "not valid JSON"),
    ],
)
def test_a_file_that_cannot_be_read_gets_its_cause(read, content, name, options, message):
    with pytest.raises(StopoutError, match=f"{name} .*{message}"):
        read(content, name, **options)


def test_an_endless_line_is_refused(read):
    with pytest.raises(StopoutError, match="line of over"):
        read("x" * (lines.MAX_LINE + 1))


@pytest.mark.parametrize("piece", [1, 7, 40, 2**20])
def test_rows_keep_their_line_numbers_wherever_the_file_is_cut(read, monkeypatch, piece):
    monkeypatch.setattr(lines, "PIECE", piece)
    rows = [
        'a,s,1,"two\r\nlines"',
        "b,s,maybe,x",
        "",
        'c,s,1,5" disk',
        "d,s,1,too,wide",
        'e,s,1,"a ""b"""',
        ",s,1,",
    ]
    log = read("Title\r\n" + HEAD + "\r\n".join(rows))
    assert log.rows["topic"].to_list() == ["two\r\nlines", '5" disk', 'a "b"']
    assert [(each.line, each.field) for each in log.first_invalid] == [
        (5, "correct"),
        (8, None),
        (10, "learner_id"),
    ]
    assert log.skipped == {"empty row": 1}


@pytest.mark.parametrize("end", ["", "\n"])
def test_a_long_essay_in_an_ignored_column_does_no_harm(read, end):
    log = read(f'learner_id,session_id,correct,essay\na,s,1,"{"x" * 200_000}{end}"\nb,s,1,\n')
    assert log.rows["learner_id"].to_list() == ["a", "b"]


def test_text_that_starts_as_a_zlib_stream_does_is_still_text(read):
    log = read('x^y,learner_id,session_id,correct\nx^2,"a",s,1\n', extra=("x^y",))
    assert log.rows["x^y"].to_list() == ["x^2"]
    log = read("topic,learner_id,session_id,correct\nx^2,a,s,1,stray\nx^3,a,s,1\n")
    assert (log.rows["topic"].to_list(), log.invalid) == (["x^3"], 1)
    log = read("x^2\n" + JSON_LINES, "log.jsonl")
    assert (log.rows.rows(), log.invalid) == (EXPECTED, 1)


def test_a_cell_far_beyond_the_header_is_not_lost(read):
    log = read(HEAD + "a,s,1,x,,,stray\n")
    assert (len(log), log.invalid) == (0, 1)


def test_a_repeated_header_is_no_learner(read):
    log = read("learner_id,session_id,correct\na,s,1\n" * 2)
    assert (log.rows["learner_id"].to_list(), log.skipped) == (["a", "a"], {"repeated header": 1})


def test_a_last_row_that_was_cut_short_is_invalid(read):
    assert [each.line for each in read(CLEAN[:-10]).first_invalid] == [3]
    assert read(CLEAN[:-7] + "\n").rows["difficulty"].to_list() == [0.5, None]


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_a_wild_time_in_parquet_is_an_invalid_row(read, tmp_path, zone):
    times = pl.Series([2**62, -(2**62), 0]).cast(pl.Datetime("ms", zone))
    pl.DataFrame({"learner_id": "a", "correct": True, "time": times}).write_parquet(tmp_path / "a.parquet")
    log = read(None, "a.parquet", timezone="Europe/Berlin")
    assert (len(log), log.invalid) == (1, 2)


def test_each_bad_json_line_is_named_and_the_others_are_read(read):
    good = '{"learner_id": 18, "session_id": "s", "correct": true, "notes": {"a": [1]}}'
    bad = [
        "{",
        "[1]",
        "[1",
        "{}",
        good.replace("18", "[18]"),
        good.replace("18", '{"id": 18}').replace("[1]", "1"),
        good.replace('"s"', r'"\ud800"'),
    ]
    for line in bad:
        log = read("\n".join([good, "", good, line, good]), "log.jsonl")
        assert (log.rows["learner_id"].to_list(), [each.line for each in log.first_invalid]) == (
            ["18"] * 3,
            [4],
        )


@pytest.mark.parametrize("last", ["", "not JSON"])
def test_records_that_each_bring_a_key_of_their_own_do_not_each_cost_a_column(read, last):
    records = [RECORDS[0] | {f"question {number}": 1} for number in range(900)]
    log = read("\n".join([*map(json.dumps, [*records, RECORDS[0] | {"Phase": "test"}]), last]), "log.jsonl")
    assert (len(log), log.rows["phase"][-1]) == (901, "test")
    assert 0 < len(log.ignored) <= 200


def test_all_invalid_rows_are_counted_and_the_first_are_kept(read):
    log = read(HEAD + "a,s,x,t\n" * 500)
    assert (log.invalid, [each.line for each in log.first_invalid]) == (500, list(range(2, 102)))


@settings(max_examples=250, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from(sorted(SAVED)),
    st.integers(0, 400),
    st.integers(0, 5),
    st.binary(max_size=4) | st.text('",;\r\n{[\\\0.:-9e', max_size=4).map(str.encode),
)
def test_no_damage_crashes_the_reader(read, name, at, gone, added):
    data = SAVED[name] if isinstance(SAVED[name], bytes) else SAVED[name].encode()
    at %= len(data)
    try:
        log = read(data[:at] + added + data[at + gone :], name)
    except StopoutError as error:
        assert name in str(error)
    else:
        assert len(log.rows) == len(log) <= 2
