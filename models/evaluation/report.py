"""This module writes the evaluation as a page, and draws its pictures."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from models.evaluation.baselines import BASELINES
from models.evaluation.fairness import FLAGS, GAPS
from models.evaluation.formats import Json, as_json
from models.evaluation.giving_up import PLACES
from models.evaluation.groups import MIN_LEARNERS, group_name
from models.evaluation.headline import SHARES, legend, ways_to_alert
from models.evaluation.metrics import METRICS
from models.evaluation.pages import COLOURS, GREY, canvas, render, svg
from models.files import save
from models.training.fitting import Array

_MOST_BARS, _LONGEST_LABEL = 15, 40


def write(result: Json, page: Path, figures: Path) -> None:
    save(figures, as_json(result))
    save(page, _page(result))


def _page(result: Json) -> bytes:
    plots = {
        "baselines": _baselines(result),
        "by_position": _by_position(result["by_position"]),
        "calibration": _calibration(result),
        "alerts": _alerts(result["alerts"]),
        "features": _features(result["features"][:_MOST_BARS]),
    }
    return render(
        "models.evaluation",
        "evaluation.html",
        result=result,
        plots={name: svg(figure, result["invented"]) for name, figure in plots.items()},
        titles={
            "metrics": METRICS,
            "baselines": BASELINES,
            "gaps": GAPS,
            "alerts": SHARES,
            "places": PLACES,
        },
        position_range=_position_range,
        flags=FLAGS,
        min_learners=MIN_LEARNERS,
        group_name=group_name,
        ways=ways_to_alert(result),
        legend=legend(result),
    )


def _position_range(row: Json) -> str:
    start, end = row["from"], row["to"]
    return f"{start}+" if end is None else str(start) if start == end else f"{start}-{end}"


def _columns(records: list[Json], *keys: str) -> Array:
    """Return a row for each key, with NaN for None."""
    return np.array([[each[key] for each in records] for key in keys or ("value", "low", "high")], float)


def _baselines(result: Json) -> Figure:
    baselines = result["baselines"]
    figure, (left, right) = canvas(10, 1.4 + 0.3 * len(baselines), 1, 2, sharey=True)
    places = np.arange(len(baselines) + 1)
    value, low, high = _columns([result["metrics"]["auc"], *(each["auc"] for each in baselines.values())])
    colours = [COLOURS[0]] + [GREY] * len(baselines)
    left.hlines(places, low, high, colours)
    left.scatter(value, places, c=colours, zorder=3)
    left.set_yticks(places, ["The model", *(BASELINES[name] for name in baselines)])
    left.set(xlabel="AUC", ylim=(len(baselines) + 0.6, -0.6))
    value, low, high = _columns([each["auc_gain"] for each in baselines.values()])
    colours = [COLOURS[2 if each["verdict"] == "better" else 1] for each in baselines.values()]
    right.hlines(places[1:], low, high, colours)
    right.scatter(value, places[1:], c=colours, zorder=3)
    right.axvline(0, color="black", linewidth=1)
    right.set(xlabel="The model's gain in AUC over the baseline")
    return figure


def _by_position(rows: list[Json]) -> Figure:
    figure, panels = canvas(10, 5, 2, 4, sharex=True)
    places = np.arange(len(rows))
    ticks = places[::-1][:: -(-len(rows) // 6)]
    for axes, (name, title) in zip(panels, METRICS.items(), strict=True):
        value, low, high = _columns([row[name] for row in rows])
        axes.fill_between(places, low, high, color=COLOURS[0], alpha=0.18, linewidth=0)
        axes.plot(places, value, "o-", color=COLOURS[0], markersize=3)
        axes.set_title(title, fontsize=10)
        axes.set_xticks(ticks, [_position_range(rows[at]) for at in ticks])
        axes.tick_params(labelsize=8)
    panels[0].axhline(0.5, color=GREY, linestyle="--", linewidth=1)
    figure.supxlabel("Position in the session", fontsize=10)
    return figure


def _calibration(result: Json) -> Figure:
    figure, (left, right) = canvas(10, 3.8, 1, 2)
    left.plot((0, 1), (0, 1), "--", color=GREY, linewidth=1, label="perfect")
    for place, (name, found) in enumerate(
        (("risk", result["calibration"]), ("leaving_soon", result["leaving_soon"]))
    ):
        if found:
            chance, start, submissions = _columns(found["bins"], "risk", "from", "submissions")
            value, low, high = _columns([each["observed"] for each in found["bins"]])
            left.vlines(chance, low, high, COLOURS[place])
            left.plot(chance, value, "o-", color=COLOURS[place], label=name)
            right.bar(start + 0.03 + 0.04 * place, submissions, 0.04, color=COLOURS[place])
    left.set(xlabel="Predicted chance", ylabel="Share that came true", xlim=(0, 1), ylim=(0, 1))
    left.legend(frameon=False, loc="upper left")
    right.set(xlabel="Predicted chance", ylabel="Answers", xlim=(0, 1))
    return figure


def _alerts(alerts: Json) -> Figure:
    figure, panels = canvas(10, 3.2, 1, 3, sharex=True)
    curve = alerts["curve"]
    lines = (
        ("the model", curve, "o-", COLOURS[0]),
        ("wrong answers in a row", [each["baselines"]["wrong_streak"] for each in curve], "-", COLOURS[2]),
        ("random picking", [each["baselines"]["random"] for each in curve], "--", GREY),
        ("as served", [alerts["served"]], "D", COLOURS[1]),
    )
    for axes, key in zip(panels, SHARES, strict=True):
        for label, points, style, colour in lines:
            rate, share = _columns(points, "alerts_per_100", key)
            axes.plot(
                rate, 100 * share, style, color=colour, label=label, markersize=6 if style == "D" else 3
            )
        axes.set(xlabel="Alerts per 100 sessions", title=f"{SHARES[key]} (%)", ylim=(0, 104))
    panels[2].set_xlim(left=0)
    panels[2].legend(frameon=False, loc="upper left")
    return figure


def _features(features: list[Json]) -> Figure:
    figure, (axes,) = canvas(10, 1 + 0.24 * len(features))
    axes.barh(range(len(features)), _columns(features, "importance")[0], color=COLOURS[0])
    # An own field's name is the user's text, which must not be read as a formula.
    axes.set_yticks(
        range(len(features)), [each["feature"][:_LONGEST_LABEL] for each in features], parse_math=False
    )
    axes.set(xlabel="AUC lost when the feature is shuffled", ylim=(len(features) - 0.4, -0.6))
    return figure
