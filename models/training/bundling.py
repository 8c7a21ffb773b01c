"""Training from end to end: check the log, fit the model, and measure what serving needs."""

import hashlib
from importlib.metadata import version

import numpy as np
import sklearn
import xgboost
from msgspec.structs import replace
from sklearn.metrics import roc_auc_score

from models.bundle.bundle import Bundle, Provenance, Summary, check_alert_rate
from models.bundle.parts import Input, features_behind
from models.bundle.sketch import Sketch
from models.bundle.timing import SOON
from models.engine.catalog import PHASE_COUNT
from models.engine.notices import CLOSINGS
from models.scoring.encoding import Encoding
from models.scoring.stack import CompiledStack
from models.scoring.timing import CompiledTiming
from models.training import export, profile
from models.training.budgets import PolicySimulation, as_served
from models.training.checks import MIN_LEARNERS, check_trainable, too_good
from models.training.examples import Examples
from models.training.fitting import Progress, on_one_thread, part, quiet
from models.training.model import DropoutModel
from models.training.timing import fit_timing

# Of a larger log, whole learners are drawn until they have so many scored submissions.
MOST_SUBMISSIONS = 1_200_000


def train(
    examples: Examples,
    *,
    seed: int = 0,
    horizon: int | None = None,
    invented: bool = False,
    alert_rate: float | None = None,
    progress: Progress = quiet,
) -> Bundle:
    """`alert_rate` replaces the bundle's default budget, and `progress` gets a step and the share done."""
    model = DropoutModel(seed=seed)
    return fit_bundle(
        model, examples, horizon=horizon, invented=invented, alert_rate=alert_rate, progress=progress
    )


@on_one_thread
def fit_bundle(
    model: DropoutModel,
    examples: Examples,
    *,
    horizon: int | None = None,
    invented: bool = False,
    alert_rate: float | None = None,
    progress: Progress = quiet,
) -> Bundle:
    """Fit `model` in place, so that the caller has both the fitted estimators and their bundle."""
    check_alert_rate(alert_rate)
    check_trainable(examples, horizon)
    used = _sampled(examples, horizon, model.seed)
    y, learners = used.targets(horizon), used.learner
    model.own_fields = examples.own_fields
    model.fit(used.features, y, learners, part(progress, 0, 0.8))
    stacked, unseen_risk = export.stacked(model), model.stack_.risks_
    timing, unseen_soon = fit_timing(model, used, horizon, part(progress, 0.8, 0.95))

    progress("Setting thresholds", 0.95)
    inputs = (*stacked.inputs, *timing.inputs)
    encoded = Encoding(inputs, examples.catalog)(used.features)
    served = CompiledTiming(timing, horizon, examples.idle_ms)(encoded, CompiledStack(stacked)(encoded))
    risk = as_served(unseen_risk, served.risk, y, learners)
    soon = as_served(unseen_soon, served.leaving_soon, used.targets(SOON), learners)
    simulation = PolicySimulation(used, horizon, alert_rate)
    mix = simulation.best_mix(unseen_risk, unseen_soon)

    names = features_behind(inputs)
    closings = examples.about.unique("session")["closed_by"]
    return Bundle(
        model=stacked,
        timing=replace(timing, mix=mix),
        peers=profile.peers(names, used, y),
        own_fields=examples.own_fields,
        labels=_labels(inputs, examples),
        budgets=simulation.budgets(risk, soon, mix),
        histograms=profile.histograms(names, used, risk),
        idle_ms=examples.idle_ms,
        horizon=horizon,
        invented=invented,
        fields=tuple(sorted(examples.fields & {examples.catalog.features[name].needs for name in names})),
        closed_by={how: int((closings == how).sum()) / len(closings) for how in CLOSINGS},
        learners=Sketch.of(examples.about["learner_hash"].to_numpy()),
        provenance=_provenance(examples, model.seed),
        summary=Summary(
            round(float(roc_auc_score(y, model.stack_.risks_)), 4),
            float(y.mean()),
            model.selection_,
            model.subset_errors_,
            model.dropped_,
            model.stack_.parameters_,
            too_good(used, y),
            simulation.quality(unseen_risk, unseen_soon, mix),
        ),
    )


def _sampled(examples: Examples, horizon: int | None, seed: int) -> Examples:
    if len(examples) <= MOST_SUBMISSIONS:
        return examples
    learner, y = examples.learner, examples.targets(horizon)
    drawn = examples.some_learners(MOST_SUBMISSIONS, seed)
    # Where an outcome is that rare, every learner is needed, whatever the time it takes.
    scarce = min(len(np.unique(learner[drawn & side])) for side in (y, ~y)) < 50 * MIN_LEARNERS
    return examples if scarce else examples.take(drawn)


def _labels(inputs: tuple[Input, ...], examples: Examples) -> dict[str, dict[int, str]]:
    labels: dict[str, dict[int, str]] = {}
    for each in inputs:
        name = "phase" if each.feature == PHASE_COUNT.name else each.feature
        if field := examples.catalog.features[name].label_of:
            texts = examples.labels[field]
            labels.setdefault(name, {}).update({code: texts[code] for code in each.codes})
    return labels


def _provenance(examples: Examples, seed: int) -> Provenance:
    digest = hashlib.sha256(np.ascontiguousarray(examples.features).data)
    for name in ("learner", "dropout", "remaining"):
        digest.update(examples.about[name].to_numpy().tobytes())
    versions = {name: version(name) for name in ("stopout", "numpy", "scipy")}
    versions |= {"scikit-learn": sklearn.__version__, "xgboost": xgboost.__version__}
    sessions = examples.about.unique("session")
    counts = sessions["learner"].n_unique(), len(sessions), int(sessions["dropout"].sum()), len(examples)
    return Provenance(digest.hexdigest(), seed, versions, *counts)
