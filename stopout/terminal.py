"""Results on standard output, progress on standard error. Text from a log stays text in both."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import orjson
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

_LINE_EVERY_S = 30

out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)


def printable(text: str) -> str:
    """Spell out control characters, so that a log cannot steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def say(line: str) -> None:
    out.print(printable(line), soft_wrap=True)


def note(line: str) -> None:
    err.print(printable(line), soft_wrap=True)


def print_json(result: Mapping[str, Any]) -> None:
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE | orjson.OPT_NON_STR_KEYS
    sys.stdout.buffer.write(
        orjson.dumps({key: _as_text(value) for key, value in result.items()}, option=options)
    )
    sys.stdout.flush()


def _as_text(value: Any) -> Any:
    """A file's name may hold bytes that are no text, which JSON cannot."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    built = Table(*headers, box=None, pad_edge=False, show_header=any(headers))
    for row in rows:
        built.add_row(*(printable(f"{cell:,}" if type(cell) is int else str(cell)) for cell in row))
    return built


@contextmanager
def progress(first_step: str) -> Iterator[Callable[[str, float], None]]:
    """A bar for long work. Call the result with the current step and the share that is done."""
    if not err.is_terminal:
        yield _lines()
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    with Progress(*columns, TimeElapsedColumn(), console=err, transient=True) as bar:
        task = bar.add_task(first_step, total=1.0)
        yield lambda step, share: bar.update(task, description=printable(step), completed=share)


def _lines() -> Callable[[str, float], None]:
    """Where no bar can be drawn, a line now and then shows that the work goes on."""
    said_at = time.monotonic()

    def report(step: str, share: float) -> None:
        nonlocal said_at
        if time.monotonic() - said_at > _LINE_EVERY_S:
            said_at = time.monotonic()
            note(f"{step}: {share:.0%}")

    return report
