"""This module writes the reproduction: a page, its pictures, and its figures as JSON and CSV."""

from pathlib import Path

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from models.evaluation.formats import Json, as_json
from models.evaluation.metrics import METRICS
from models.evaluation.pages import COLOURS, GREY, canvas, render, svg
from models.evaluation.papers.printed import COSTS, EXPERIMENTS, Experiment, Value, in_words
from models.evaluation.papers.protocols import BALANCED, SELECTED
from models.evaluation.papers.result import COLUMNS, MEASURED, PRINTED, curve
from models.files import save

PAGE = "report.html"
FILES = (PAGE, "report.json", "tables.csv", "positions.csv", *(f"{name}.svg" for name in EXPERIMENTS))
_MARKERS = "osD^v"


def write(result: Json, folder: Path) -> None:
    plots = {name: svg(_plot(result, each), result["invented"]) for name, each in EXPERIMENTS.items()}
    page = render(
        "models.evaluation.papers",
        "reproduction.html",
        result=result,
        plots=plots,
        experiments=EXPERIMENTS,
        costs=COSTS,
        columns=COLUMNS,
        measured=MEASURED,
        titles=METRICS,
        in_words=in_words,
        steps={(each["protocol"], each["position"], each["scenario"]): each for each in result["steps"]},
        balanced=BALANCED,
        selected=SELECTED,
    )
    for name, contents in zip(FILES, (page, as_json(result), *_sheets(result), *plots.values()), strict=True):
        save(folder / name, contents)


def _sheets(result: Json) -> list[bytes]:
    """Return the means and the curves as CSV. Neither holds any text from the log."""
    means = [
        {"table": table, "model": model, "measure": measure, **cell, PRINTED: in_words(cell[PRINTED]) or None}
        for table, lines in result["tables"].items()
        for model, measures in lines.items()
        for measure, cell in measures.items()
    ]
    curves = [
        {"protocol": step["protocol"], "position": step["position"], "model": model, **measures}
        for step in result["steps"]
        for model, measures in step["models"].items()
    ]
    frames = (pl.DataFrame(rows, infer_schema_length=None) for rows in (means, curves))
    return [frame.with_columns(invented=result["invented"]).write_csv().encode() for frame in frames]


def _plot(result: Json, experiment: Experiment) -> Figure:
    height = 0.8 + 1.9 * len(experiment.drawn)
    figure, panels = canvas(10, height, len(experiment.drawn), 3, sharey="row", width_ratios=(1, 2, 2))
    for row, measure in enumerate(experiment.drawn):
        printed, *measured = panels[3 * row : 3 * row + 3]
        printed.set(ylabel=METRICS[measure], xticks=[], xlim=(-0.7, len(experiment.lines) - 0.3))
        if not any(measure in line.printed for line in experiment.lines):
            printed.text(
                0.5, 0.5, "only drawn\nin the paper", ha="center", color=GREY, transform=printed.transAxes
            )
        for place, line in enumerate(experiment.lines):
            style: Json = {"color": COLOURS[place], "marker": _MARKERS[place]}
            if measure in line.printed:
                _draw_printed(printed, place, line.printed[measure], **style)
            for axes, protocol in zip(measured, MEASURED, strict=True):
                points = curve(result["steps"], protocol, line.model, measure)
                # Curves can coincide, so the first is the smallest and lies on top.
                sizes: Json = {"markersize": 5 if place else 3.5, "zorder": 9 - place}
                axes.plot(list(points), list(points.values()), linewidth=1.3, **style, **sizes)
                axes.set_xlim(0, result["positions"][-1] * 1.04 + 0.3)
                axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, steps=(1, 2, 5, 10)))
    for axes, title in zip(panels, COLUMNS.values(), strict=False):
        axes.set_title(title, fontsize=10)
    for axes in panels[-2:]:
        axes.set_xlabel("Submissions up to this position")
    titles = [line.title for line in experiment.lines]
    figure.legend(panels[1].lines, titles, loc="outside lower center", ncols=len(titles), frameon=False)
    return figure


def _draw_printed(axes: Axes, place: int, value: Value, color: str, marker: str) -> None:
    ends = [end for end in value if end is not None] if isinstance(value, tuple) else [value]
    axes.plot([place] * len(ends), ends, color=color, marker=marker, markersize=4.5)
