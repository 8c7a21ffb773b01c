"""This module invents a log that follows the mechanics and the published figures of orthografietrainer.net.

An exercise has ten sentences, and each mistake adds four. The constants are set so that 11.75% of
sessions are abandoned, a session has 21.5 submissions and a learner 62. What makes a learner leave is
our own invention, so a model's accuracy on this log says nothing about real learners.
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from models.schema.table import SCHEMA

# Every learner id starts with this, so that the log is known as invented however it is saved.
INVENTED = "sim-"
DAYS = 61

_FIRST_DAY = datetime(2020, 3, 1, tzinfo=UTC)
_HOUR = 3_600_000
_SENTENCES, _ADDED, _LONGEST = 10, 4, 298
_TOPICS = ("capitalisation", "grammar", "hyphenation", "commas", "sounds_and_letters")
_KINDS = ("homework", "voluntary", "pre_test", "interim_test", "post_test")
_KIND_SHARES = (0.62, 0.23, 0.05, 0.06, 0.04)
_KIND_RISK = np.array([0.0, 0.7, -0.5, -0.5, -0.5])
_PHASES = ("training", "version", "test")
_ITEMS_PER_TOPIC = 1800

Array = NDArray[Any]


def simulate(learners: int, seed: int) -> pl.DataFrame:
    return pl.concat([SCHEMA.to_frame(), *days(learners, seed)], rechunk=True)


def days(learners: int, seed: int) -> Iterator[pl.DataFrame]:
    """Yield the log of March and April 2020 in time order, a day at a time."""
    school = _School(learners, seed)
    for day in range(DAYS):
        frame = school.day(day)
        if frame is not None:
            yield frame


class _School:
    def __init__(self, learners: int, seed: int) -> None:
        self.random = random = np.random.default_rng(seed)
        self.prefix = f"{INVENTED}{seed}-"
        self.events = self.assignments = 0
        self.difficulty = random.normal(0, 1.5, len(_TOPICS) * _ITEMS_PER_TOPIC).round(2)

        self.class_level = random.integers(5, 13, learners)
        self.years = np.minimum(random.geometric(0.6, learners) - 1, self.class_level - 4)
        self.is_student = random.random(learners) < 0.97
        self.gender = random.choice(3, learners, p=(0.48, 0.46, 0.06))
        self.ability = random.normal(0, 0.5, learners) + 0.05 * (self.class_level - 8.5)
        self.persistence = random.normal(0, 0.9, learners) + 0.3 * self.ability
        self.pace = random.normal(np.log(15_000), 0.3, learners)

        # Each learner comes on one day for certain, and on any other by their own habit.
        self.sure_day = random.integers(0, DAYS, learners)
        self.habit = random.exponential(1.88 / (DAYS - 1), learners)
        # The assignment in hand. `broken_off` marks one that waits to be taken up again.
        self.assignment, self.sitting, self.topic, self.kind = np.zeros((4, learners), np.int64)
        self.broken_off = np.zeros(learners, bool)

    def day(self, day: int) -> pl.DataFrame | None:
        random = self.random
        who = ((self.sure_day == day) | (random.random(len(self.habit)) < self.habit)).nonzero()[0]
        if not len(who):
            return None
        resumed = self.broken_off[who] & (random.random(len(who)) < 0.6)
        self._assign(who[~resumed])
        self.sitting[who] += 1
        hour = 7 + 14 * random.beta(1.6, 2.2, len(who))
        in_school = (hour >= 8) & (hour < 15)
        pending = random.poisson(np.exp(1.2 - 0.15 * self.persistence[who]))
        # The mood of the day shows in no column, only in how the learner then behaves.
        restless = random.normal(0, 0.7, len(who)) - self.persistence[who]
        restless += _KIND_RISK[self.kind[who]] + 0.4 * resumed - 0.3 * in_school + 0.04 * pending
        start = _FIRST_DAY.timestamp() * 1000 + (24 * day + hour) * _HOUR

        rows = pl.DataFrame(self._work(who, restless, start)).sort("time", maintain_order=True)
        sessions = pl.DataFrame(
            {
                "learner_id": self.prefix + pl.Series(who).cast(pl.String),
                "session_id": _text(self.assignment[who]) + "_" + _text(self.sitting[who]),
                "topic": pl.Series(_TOPICS).gather(self.topic[who]),
                "assignment_kind": pl.Series(_KINDS).gather(self.kind[who]),
                "class_level": self.class_level[who],
                "years_registered": self.years[who],
                "pending_tasks": pending,
                "is_student": self.is_student[who],
                "school_hours": in_school,
                "previous_break": resumed,
                "gender": pl.Series(["f", "m", None]).gather(self.gender[who]),
            }
        )
        self.events += len(rows)
        frame = rows.hstack(sessions[rows["session"]]).with_columns(
            type=pl.lit("submission"),
            event_id=pl.int_range(self.events - len(rows) + 1, self.events + 1),
            phase=pl.Series(_PHASES).gather(rows["phase"]),
        )
        unsimulated = dict.fromkeys(SCHEMA.keys() - frame.columns)
        return frame.with_columns(**unsimulated).select(SCHEMA.names()).cast(SCHEMA)

    def _assign(self, who: Array) -> None:
        self.assignment[who] = self.assignments + 1 + np.arange(len(who))
        self.assignments += len(who)
        self.sitting[who] = 0
        self.topic[who] = self.random.integers(0, len(_TOPICS), len(who))
        self.kind[who] = self.random.choice(len(_KINDS), len(who), p=_KIND_SHARES)

    def _work(self, who: Array, restless: Array, time: Array) -> dict[str, Array]:
        """Play the day's sessions side by side, one position at a time."""
        random, steps = self.random, []
        session, strain = np.arange(len(who)), np.zeros(len(who))
        mistakes, owed, missed, tries = np.zeros((4, len(who)), np.int64)
        for position in range(1, _LONGEST + 1):
            count = len(who)
            # A mistake brings three versions of the sentence, and then the sentence again as a test.
            again = owed % _ADDED == 1
            drawn = self.topic[who] * _ITEMS_PER_TOPIC + random.integers(0, _ITEMS_PER_TOPIC, count)
            item = np.where(again, missed, drawn)
            urge = restless + 0.9 * strain
            distracted = random.random(count) < _chance(-4.9 + 0.5 * urge)
            skill = 1.685 + self.ability[who] + 0.034 * position + 0.5 * again - 0.3 * strain
            correct = (random.random(count) < _chance(skill - 0.3 * self.difficulty[item])) & ~distracted
            # A learner who is about to leave slows down.
            gap = np.exp(self.pace[who] + 0.16 * urge + random.normal(0, 0.35, count))
            time = time + np.clip(gap, 1000, 600_000)
            mistakes = mistakes + ~correct
            completed = position == np.minimum(_SENTENCES + _ADDED * mistakes, _LONGEST)
            steps_left = (
                position - _SENTENCES if position < _SENTENCES else -((_SENTENCES - position) % _ADDED)
            )
            steps.append(
                {
                    "session": session,
                    "time": time.astype(np.int64),
                    "correct": correct,
                    "completed": completed,
                    "phase": np.where(again, 2, owed > 0),
                    "item_id": item,
                    "difficulty": self.difficulty[item],
                    "first_solution": ~again,
                    "distracted": distracted,
                    "retries": np.where(again, tries, 0),
                    "steps_left": np.full(count, steps_left),
                }
            )
            owed = np.maximum(owed - 1, 0) + _ADDED * ~correct
            tries = np.where(correct, tries, np.where(again, tries + 1, 1))
            missed = np.where(correct, missed, item)
            strain = 0.65 * strain + ~correct
            hazard = -7.08 + restless + 0.9 * strain + 0.8 * distracted + 1.9 * np.exp(-position / 8)
            leaves = (random.random(count) < _chance(hazard)) & ~completed
            self.broken_off[who] = leaves
            stay = ~(leaves | completed)
            if not stay.any():
                break
            who, session, restless, time, strain, mistakes, owed, missed, tries = (
                each[stay] for each in (who, session, restless, time, strain, mistakes, owed, missed, tries)
            )
        return {name: np.concatenate([step[name] for step in steps]) for name in steps[0]}


def _chance(logit: Array) -> Array:
    chance: Array = 1 / (1 + np.exp(-logit))
    return chance


def _text(numbers: Array) -> pl.Series:
    return pl.Series(numbers).cast(pl.String)
