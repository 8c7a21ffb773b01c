"""This module draws latency against rate."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from producers.load.step import Step


def plot(steps: Sequence[Step], limit_ms: float, path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    rates = [step.rate for step in steps]
    for name in ("p50", "p95", "p99", "max"):
        axes.plot(rates, [getattr(step, f"{name}_ms") for step in steps], marker="o", label=name)
    axes.axhline(limit_ms, color="black", linestyle="--", linewidth=1, label="limit for p99")
    if limited := [step for step in steps if step.generator_limited]:
        points = [step.rate for step in limited], [step.p99_ms or limit_ms for step in limited]
        axes.plot(*points, "kx", markersize=12, label="the generator was the limit")
    axes.set(xlabel="Events a second", ylabel="From scheduled time to score (ms)", yscale="log")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=130)
