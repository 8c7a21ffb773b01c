"""This module runs the steps on all cores and keeps each result, so that an interrupted run can go on."""

import contextlib
import hashlib
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np
import orjson
import xgboost

from models.evaluation.formats import Json, as_json
from models.evaluation.papers.experiments import run
from models.evaluation.papers.protocols import BALANCED, BY_LEARNER, IMBALANCED, SELECTED, THEIRS, Step, Table
from models.files import save
from models.training.fitting import Progress, in_parallel, quiet


def run_all(
    table: Table, positions: Sequence[int], seed: int, folder: Path, progress: Progress = quiet
) -> tuple[dict[Step, Json], int]:
    """Return every step's result, and how many of them an earlier run had left in `folder`."""
    kept = folder / "steps" / _fingerprint(table, seed)
    kept.mkdir(parents=True, exist_ok=True)
    # The longest steps go first, so that the cores finish together.
    paths = {
        Step(protocol, position, scenario): kept / f"{protocol}-{position}-{scenario}.json"
        for position in sorted(positions, reverse=True)
        for scenario in (IMBALANCED, BALANCED, SELECTED)
        for protocol in (THEIRS, BY_LEARNER)
    }
    results = {step: result for step, path in paths.items() if (result := _recalled(path))}
    resumed, due = len(results), [step for step in paths if step not in results]
    if due:
        tasks = [(table, step, seed, paths[step]) for step in due]
        done = in_parallel(_run_and_keep, tasks, None, "Running the papers' experiments", progress)
        results.update(zip(due, done, strict=True))
    return results, resumed


def _run_and_keep(table: Table, step: Step, seed: int, path: Path) -> Json:
    result = run(table, step, seed)
    save(path, as_json(result))
    return result


def _recalled(path: Path) -> Json | None:
    with contextlib.suppress(FileNotFoundError, orjson.JSONDecodeError):
        result = orjson.loads(path.read_bytes())
        if isinstance(result, dict) and result.keys() >= {"skipped", "models", "costs"}:
            return result
    return None


def _fingerprint(table: Table, seed: int) -> str:
    """Hash all that a step's result rests on. The rows stand for the log and every flag that reads it."""
    libraries = [version(name) for name in ("numpy", "scikit-learn")] + [xgboost.__version__]
    digest = hashlib.sha256(repr((seed, libraries)).encode())
    for column in table:
        if column is not None:
            digest.update(np.ascontiguousarray(column).data)
    for source in sorted(Path(__file__).parents[2].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]
