"""What the alert policy does with the training rows: the mix that serves best, and the table of budgets."""

import numpy as np
from scipy import special

from models.bundle.bundle import HIGH_SHARE, clear_below
from models.bundle.parts import Budgets
from models.bundle.timing import SOON
from models.engine.policy import Thresholds, first_alerts
from models.training.examples import Examples
from models.training.fitting import Array, log_odds

# So many learners with the very same risk make it a tie that new learners will meet too.
TIE_LEARNERS = 10
# By default no more than this share of sessions is alerted, since attention is scarce.
MOST_BY_DEFAULT = 0.1
MIXES = (0.0, 0.2, 0.35, 0.5, 0.7, 1.0)
# An alert in a session that is then completed wastes so many times what one that comes too early does.
WRONG_COST = 5


def as_served(unseen: Array, served: Array, y: Array, learners: Array) -> Array:
    """Estimate what the served model would give its training rows if it had not seen their learners.

    Out-of-fold risks come from other fits, whose level and spread differ enough to miss a budget by half.
    So they only measure how far each row's own outcome drew its served risk, and that pull is taken out.
    Where many submissions look alike, such as all first ones, the risk stays tied: a threshold inside a
    tie would alert all of them or none.
    """
    odds, surprise = log_odds(served), y - unseen
    terms = np.column_stack([surprise, log_odds(unseen), np.ones(len(y))])
    pull = np.linalg.solve(terms.T @ terms + 1e-6 * np.eye(3), terms.T @ odds)[0]
    values, value = np.unique(served, return_inverse=True)
    pairs = np.unique(value.astype(np.int64) << 32 | learners)
    tied = np.bincount(pairs >> 32, minlength=len(values)) >= TIE_LEARNERS
    return np.where(tied[value], served, special.expit(odds - pull * surprise)).astype(np.float32)


class PolicySimulation:
    """This runs the alert policy over the training rows."""

    def __init__(self, examples: Examples, horizon: int | None, wanted: float | None) -> None:
        about = examples.about
        self._learner, self._clock = (about[name].to_numpy(writable=True) for name in ("learner", "clock"))
        _, firsts, self._session = np.unique(
            about["session"].to_numpy(), return_index=True, return_inverse=True
        )
        self._sessions = len(firsts)
        self._right, self._in_time = examples.targets(horizon), examples.targets(SOON)
        self._wanted = wanted or min(float(examples.targets()[firsts].mean()), MOST_BY_DEFAULT)

    def best_mix(self, risk: Array, soon: Array) -> float:
        """Choose the mix whose alerts cost least. It must beat the risk alone by two standard errors."""
        costs = []
        for mix in MIXES:
            alerts = self._at_budget(_urgency(risk, soon, mix))
            costs.append(np.where(self._right[alerts], 1.0 - self._in_time[alerts], 1 + WRONG_COST))
        if not all(map(len, costs)):
            return 0.0
        means = [each.mean() for each in costs]
        best = int(np.argmin(means))
        error = sum(each.var() / len(each) for each in (costs[0], costs[best])) ** 0.5
        return MIXES[best] if means[best] < means[0] - 2 * error else 0.0

    def quality(self, risk: Array, soon: Array, mix: float) -> dict[str, float]:
        """Return the shares of first alerts that were right, and that also came in time."""
        alerts = self._at_budget(_urgency(risk, soon, mix))
        marks = {"right": self._right[alerts], "in_time": self._in_time[alerts]} if alerts.any() else {}
        return {name: round(float(each.mean()), 4) for name, each in marks.items()}

    def budgets(self, risk: Array, soon: Array, mix: float) -> Budgets:
        urgency = _urgency(risk, soon, mix)
        # Thresholds lie between the values that occur, so that rounding cannot tip a tie over one.
        values = np.unique(urgency).astype(np.float64)
        between = np.append(0.0, (values[:-1] + values[1:]) / 2)
        shares = np.append(np.geomspace(0.0005, 0.2, 100), np.linspace(0.2, 1, 51))
        places = values.searchsorted(np.quantile(self._peaks(urgency), 1 - shares, method="higher"))
        # Past a tie, the next threshold down can alert far fewer sessions than any share asked for.
        after_ties = places[1:][np.diff(places) == 0] + 1
        candidates = np.unique(between[np.append(places, after_ties).clip(max=len(values) - 1)])
        # Where ties leave a choice between nobody and nearly everybody, nobody can be the nearer.
        thresholds, rates = [1.0], [0.0]
        for threshold in candidates[::-1].tolist():
            high = thresholds[abs(np.array(rates) - rates[-1] * HIGH_SHARE).argmin()]
            rate = float(self._alerts(urgency, threshold, high).sum() / self._sessions)
            # Past the cap, a lower threshold alerts other sessions and not more.
            if rate > rates[-1]:
                thresholds.append(threshold)
                rates.append(rate)
        return Budgets(tuple(thresholds), tuple(rates), self._wanted)

    def _at_budget(self, urgency: Array) -> Array:
        """Mark about the wanted number of first alerts. The cooldown and the cap hold some back."""
        peaks, share = self._peaks(urgency), self._wanted
        for _ in range(4):
            alerts = self._alerts(urgency, *np.quantile(peaks, [1 - share, 1 - share * HIGH_SHARE]).tolist())
            share = min(share * self._wanted * self._sessions / max(alerts.sum(), 1), 1.0)
        return alerts

    def _peaks(self, urgency: Array) -> Array:
        peaks = np.zeros(self._sessions, np.float32)
        np.maximum.at(peaks, self._session, urgency)
        return peaks

    def _alerts(self, urgency: Array, elevated: float, high: float) -> Array:
        thresholds = Thresholds(clear_below(elevated), elevated, high)
        return first_alerts(self._learner, self._session, self._clock, urgency, thresholds)


def _urgency(risk: Array, soon: Array, mix: float) -> Array:
    return (risk ** (1 - mix) * soon**mix).astype(np.float32)
