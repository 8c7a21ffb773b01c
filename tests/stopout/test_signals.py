"""A verb that is told to end leaves the old file, and no draft and no process."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import polars as pl
import pytest

from tests.kit.kafka import STOPOUT, eventually

pytestmark = pytest.mark.slow


def group_of(process):
    """The living processes that this one leads."""
    table = subprocess.check_output(["ps", "-A", "-o", "pgid=,stat="], text=True).splitlines()
    return [row for row in map(str.split, table) if int(row[0]) == process.pid and row[1][0] != "Z"]


def interrupt(folder, arguments, how, is_busy):
    (folder / "out.parquet").write_text("old")
    before = set(folder.iterdir())
    command = [*STOPOUT, *map(str, arguments), "-o", "out.parquet"]
    process = subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, start_new_session=True)
    try:
        eventually(lambda: is_busy(process) or process.poll() is not None, 200)
        process.send_signal(how)
        assert process.wait(60) == 128 + how
        eventually(lambda: not group_of(process), 20)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert b"Traceback" not in process.communicate()[1]
    assert set(folder.iterdir()) == before
    assert (folder / "out.parquet").read_text() == "old"


@pytest.fixture
def long_log(simulated, tmp_path):
    events = pl.read_parquet(simulated)
    copies = range(400_000 // len(events))
    log = pl.concat(events.with_columns(pl.col("learner_id") + f"-{n}") for n in copies)
    log.write_parquet(tmp_path / "log.parquet")
    return tmp_path / "log.parquet"


def test_score_unwinds_on_sigterm(long_log, model, tmp_path):
    arguments = ["score", long_log, "--model", model]
    interrupt(tmp_path, arguments, signal.SIGTERM, lambda _: any(tmp_path.glob(".stopout-*")))


def test_a_signal_that_comes_inside_a_callback_from_c_is_not_lost():
    program = """
import ctypes, signal, time
from stopout.signals import unwind_on_signals
received = unwind_on_signals()
try:
    ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGTERM))()
    time.sleep(20)
except KeyboardInterrupt:
    print(*received)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (f"{signal.SIGTERM:d}\n", "")


def test_train_unwinds_on_sigterm_while_it_fits(long_log, tmp_path):
    def is_fitting(process):
        used = subprocess.check_output(["ps", "-o", "time=", "-p", str(process.pid)], text=True)
        return float(used.split(":")[-1]) >= 7

    interrupt(tmp_path, ["train", long_log], signal.SIGTERM, is_fitting)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_export_unwinds(app, long_log, tmp_path, how):
    app.run("replay", long_log)
    interrupt(tmp_path, ["export", *app.flags], how, lambda _: any(tmp_path.glob(".stopout-*")))
