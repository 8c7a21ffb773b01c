"""Time the verbs through the command, on invented logs of several sizes.

.venv-bench/bin/python -m benchmarks.verbs [ROWS ...] [--format csv] [--verbs validate score]

The largest default size needs about 40 GB of disk for its files and topics, which are deleted afterwards.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness import STOPOUT, Bench, own_kafka

SIZES = (1_000, 300_000, 3_200_000, 32_000_000)
ON_FILES = ("validate", "score", "evaluate", "train")
ON_KAFKA = ("replay", "worker", "doctor", "erase", "export", "impact")
VERBS = ("simulate", *ON_FILES, *ON_KAFKA)
ROWS_PER_LEARNER = 62
# Every size is scored by one model, trained on other learners.
MODEL_LEARNERS = 2_000


class Run(NamedTuple):
    wall: float
    cpu: float
    peak_mb: float
    result: dict[str, Any] | None  # None if the verb refused


def run(*arguments: object) -> Run:
    command = [sys.executable, "-m", "stopout", *map(str, arguments), "--json"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    result = json.loads(output) if output else None
    return Run(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak, result)


def on_files(bench: Bench, log: Path, verbs: Sequence[str]) -> Iterator[tuple[str, Run]]:
    flags = {
        "validate": (),
        "score": ("--model", bench.model, "-o", log.with_name(f"scores-of-{log.name}")),
        "evaluate": ("--model", bench.model),
        "train": ("-o", bench.cache / "timed.stopout"),
    }
    return ((verb, run(verb, log, *flags[verb])) for verb in ON_FILES if verb in verbs)


def on_kafka(bench: Bench, log: Path, verbs: Sequence[str]) -> Iterator[tuple[str, Run]]:
    """Every verb here needs `replay` to have run, and all but `export` the worker too."""
    with bench.app() as topics:
        flags = "--broker", bench.address, "--app", topics.app
        yield "replay", (replayed := run("replay", log, *flags))
        if "export" in verbs:
            yield "export", run("export", "-o", log.with_name(f"export-of-{log.name}"), *flags)
        if not {"worker", "doctor", "erase", "impact"} & set(verbs):
            return
        start, memory = time.perf_counter(), []
        with bench.worker(STOPOUT, topics.app, topics.events) as worker:
            # In steps, so that only a worker that hangs runs out of patience.
            while (done := sum(worker.metric("events_total"))) < replayed.result["sent"]:
                worker.wait(lambda: sum(worker.metric("events_total")) > done)
                memory.append(worker.rss() / 2**20)
                time.sleep(0.2)
            yield "worker", Run(time.perf_counter() - start, worker.cpu(), max(memory), {})
            for verb, *arguments in ("doctor", "--model", bench.model), ("erase", "sim-2-0"), ("impact",):
                if verb in verbs:
                    yield verb, run(verb, *arguments, *flags)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sizes", nargs="*", type=int, default=SIZES, metavar="ROWS")
    parser.add_argument("--format", default="csv", choices=("csv", "csv.gz", "jsonl", "parquet"))
    parser.add_argument("--verbs", nargs="+", default=VERBS, choices=VERBS)
    options = parser.parse_args()

    with ExitStack() as stack:
        bench = Bench("", Path(stack.enter_context(tempfile.TemporaryDirectory())), quick=False)
        log = bench.cache / f"log.{options.format}"
        # These runs also fill the cache of compiled code, which a user pays for once.
        run("simulate", "-o", log, "--learners", MODEL_LEARNERS, "--seed", 1)
        if run("train", log, "-o", bench.model).result is None:
            sys.exit("The warm-up failed.")
        list(on_files(bench, log, ["validate", "score"]))
        parts = [on_files]
        if set(ON_KAFKA) & set(options.verbs):
            bench.address = stack.enter_context(own_kafka()).address
            stack.callback(bench.close)
            list(on_kafka(bench, log, ["worker"]))
            parts.append(on_kafka)

        print("| Verb | Rows | Wall (s) | CPU (s) | Peak (MB) | Rows a second |\n|---|--:|--:|--:|--:|--:|")
        for size in options.sizes:
            learners = max(1, round(size / ROWS_PER_LEARNER))
            made = run("simulate", "-o", log, "--learners", learners, "--seed", 2)
            if made.result is None:
                sys.exit("The simulation failed.")
            show("simulate", made.result["events"], made)
            for part in parts:
                for verb, timed in part(bench, log, options.verbs):
                    show(verb, made.result["events"], timed)


def show(verb: str, rows: int, timed: Run) -> None:
    rate = "refused" if timed.result is None else f"{rows / timed.wall:,.0f}"
    figures = f"{timed.wall:.1f} | {timed.cpu:.1f} | {timed.peak_mb:,.0f} | {rate}"
    print(f"| {verb} | {rows:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
