"""The model in use, and its replacement when the bundle's file changes."""

import logging
from collections import Counter
from pathlib import Path

from models.bundle import Bundle
from models.engine.engine import Engine, process
from models.engine.step import Rules
from models.engine.trial import Trial
from models.errors import StopoutError
from models.schema.decode import decode
from models.scoring import Drift, Scorer, outputs

log = logging.getLogger(__name__)


class Model:
    """This is a bundle that has been checked and warmed."""

    def __init__(self, bundle: Bundle, alert_rate: float | None, trial: Trial) -> None:
        self.trial, self.own_fields = trial, bundle.own_fields
        self.id, self.invented, self.horizon = bundle.id, bundle.invented, bundle.horizon
        self.rules = Rules(
            bundle.idle_ms, float(trial.holdout), bundle.thresholds(alert_rate), trial.salt_code
        )
        self.scorer = Scorer(bundle)
        self._warm(bundle)

    def _warm(self, bundle: Bundle) -> None:
        """Run all the compiled code once. Compiling it under traffic would stall the heartbeat."""
        engine = Engine()
        batch, _ = decode(
            [b"a"], [b'{"learner_id":"a","session_id":"a","correct":false}'], (), self.own_fields
        )
        result = process([engine.segment({})], batch.learners, batch.columns, self.rules, self.scorer.predict)
        outputs.scores(result, batch.columns, self.id)
        outputs.outcomes(engine.sweep(result.rows(), batch.learners, 0, unseen_since=1).notices)
        self.scorer.reasons(result.steps.features)
        Drift(bundle.histograms, bundle.catalog).add(result.steps.features, result.risks)
        if not 0 <= result.risks[0] <= 1:
            raise StopoutError("the model does not give a probability")


def _check_replacement(old: Model, new: Model) -> None:
    if new.rules.idle_ms != old.rules.idle_ms:
        raise StopoutError("its idle limit differs from the one that the open sessions were cut by")
    if new.horizon != old.horizon:
        raise StopoutError("its horizon differs, so its risk means something else; restart to serve it")
    if new.invented and not old.invented:
        raise StopoutError("it was trained on invented learners, and the one in use on real ones")


class Serving:
    def __init__(self, path: Path, alert_rate: float | None, trial: Trial) -> None:
        self.swaps = Counter({"adopted": 0, "refused": 0})
        self.file_refused = False
        self._path, self._alert_rate, self._trial = path, alert_rate, trial
        self._stamp = self._stamp_now()
        self.model = self._load()
        self._announce()
        if holdout := trial.holdout:
            log.info(
                "%g%% of learners get no alerts, for `stopout impact` to compare (--holdout)", holdout * 100
            )
        else:
            log.warning("nobody is held out (--holdout 0), so harm from the nudges cannot be seen")

    def look_for_new(self) -> Model | None:
        """Return a changed bundle, ready to serve. A bad one is logged once, and the old one stays."""
        stamp = self._stamp_now()
        if stamp == self._stamp:
            return None
        self._stamp = stamp
        try:
            model = self._load()
            _check_replacement(self.model, model)
        except Exception as error:  # whatever is wrong with it must not stop the scoring
            self.swaps["refused"] += 1
            self.file_refused = True
            log.error("keeping the model %s, because the new one is refused: %s", self.model.id, error)
            return None
        self.file_refused = False
        return model if model.id != self.model.id else None

    def adopt(self, model: Model) -> None:
        self.model = model
        self.swaps["adopted"] += 1
        self._announce()

    def _load(self) -> Model:
        return Model(Bundle.load(self._path), self._alert_rate, self._trial)

    def _announce(self) -> None:
        log.info("serving the model %s", self.model.id)
        if self.model.invented:
            log.warning("it was trained on invented data, so its scores say nothing about real learners")

    def _stamp_now(self) -> tuple[int, ...] | None:
        try:
            found = self._path.stat()  # follows links, which is how Kubernetes swaps a mounted file
        except OSError:
            return None
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
