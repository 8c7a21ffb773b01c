"""For testing the two reports: stacks that fit in an instant, and the command in this process."""

import contextlib
from html.parser import HTMLParser

import numpy as np
import pytest
from sklearn.base import clone
from typer.testing import CliRunner

from models.training import grids, model, subsets
from models.training.grids import Grid
from models.training.network import Network
from models.training.stack import Stack
from stopout.cli import build, main

LEARNERS = {
    name: Grid(clone(grid.estimator).set_params(**grid.candidates[0], n_estimators=4))
    for name, grid in grids.PAPERS_LEARNERS.items()
}
META = Grid(Network(hidden=(32,), max_iter=6))
LINEAR = Grid(clone(grids.LINEAR.estimator).set_params(alpha=100))


@contextlib.contextmanager
def small_stacks():
    def small(learners=None, meta=grids.META, linear=LINEAR, **more):
        return Stack(LEARNERS, META if isinstance(meta.estimator, Network) else meta, linear, **more)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOKY_MAX_CPU_COUNT", "1")
        patch.setattr(model, "Stack", small)
        patch.setattr("models.evaluation.papers.experiments.PAPERS_LEARNERS", LEARNERS)
        patch.setattr("models.evaluation.papers.experiments.PAPERS_META", META)
        patch.setattr(subsets, "choose", lambda rows, *_: (subsets.ALL, np.ones(rows.X.shape[1], bool), {}))
        yield


def stopout(*arguments):
    with small_stacks():
        done = CliRunner().invoke(build(), list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def said(result):
    return " ".join(finding["text"] for finding in result["findings"])


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


if __name__ == "__main__":
    with small_stacks():
        main()
