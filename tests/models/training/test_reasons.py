from collections import Counter

import numpy as np
import pytest

from models.engine.catalog import BY_NAME, PHASE_COUNTS, WIDTH
from models.engine.features import F
from models.scoring.reasons import needs_help
from models.scoring.wording import duration, sentence
from tests.kit.training import alerts_in


def test_alerts_on_a_flagged_answer_name_the_flag_and_hardly_any_names_noise(planted):
    alerted = planted.new.features[alerts_in(planted.new, planted.bundle)]
    codes = [[code for code, _, _ in reasons] for reasons in planted.scorer.reasons(alerted)]
    flagged = alerted[:, planted.bundle.catalog.columns["hint"]] == 1
    assert flagged.sum() > 100
    assert np.mean(["hint" in each for each, flag in zip(codes, flagged, strict=True) if flag]) >= 0.9
    assert np.mean([bool(set(each) - {"hint"}) for each in codes]) < 0.05


def test_of_two_new_learners_who_differ_in_one_flag_only_that_is_the_reason(planted):
    features, columns = planted.new.features, planted.bundle.catalog.columns
    new = (features[:, F.position] == 1) & (features[:, F.earlier_sessions] == 0)
    pair = features[new & (features[:, columns["hint"]] == 0)][:1].repeat(2, axis=0)
    pair[0, [columns[name] for name in ("hint", "hint.total", "hint.recent")]] = 1
    flagged, _ = planted.scorer.reasons(pair)
    assert [code for code, _, _ in flagged] == ["hint"]


def test_a_learner_who_is_like_the_others_has_no_reason(trained, unseen):
    peers, rows = trained.bundle.peers, unseen.features[:200].copy()
    columns = [trained.bundle.catalog.columns[name] for name in peers.features]
    rows[:, columns] = peers.usual[np.searchsorted(peers.positions, rows[:, F.position])]
    assert trained.scorer.reasons(rows) == [[]] * len(rows)


def test_a_reason_says_a_true_value_that_raises_the_urgency_and_each_group_once(trained, unseen):
    scorer, peers = trained.scorer, trained.bundle.peers
    rows, seen = unseen.features[alerts_in(unseen, trained.bundle)][:150], Counter()
    for row, reasons in zip(rows, scorer.reasons(rows), strict=True):
        groups = [BY_NAME[code].group or code for code, _, _ in reasons]
        assert len(set(groups)) == len(groups) <= 3
        for code, value, text in reasons:
            column, pair = unseen.catalog.columns[code], np.tile(row, (2, 1))
            pair[1, column] = peers.usual[
                np.searchsorted(peers.positions, row[F.position]), peers.features.index(code)
            ]
            urgency, if_usual = scorer.predict(pair).urgency
            assert urgency > if_usual and "{" not in text and "nan" not in text.split()
            if field := BY_NAME[code].label_of:
                assert value == unseen.labels[field][int(row[column])] and value in text
            else:
                assert value == pytest.approx(row[column], rel=0.01)
            seen[code] += 1
    assert len(seen) > 5 and seen.total() > len(rows)


def test_a_field_that_is_never_sent_is_never_a_reason(trained, unseen):
    absent = {name for name, feature in BY_NAME.items() if feature.needs}
    rows = unseen.features[:600].copy()
    rows[:, [unseen.catalog.columns[name] for name in absent]] = rows[:, PHASE_COUNTS - 4 :] = np.nan
    codes = {code for reasons in trained.scorer.reasons(rows) for code, _, _ in reasons}
    assert codes and not codes & absent


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0.2, "0.2 seconds"), (1, "1 second"), (80, "80 seconds"), (95, "2 minutes"), (2_934_525, "34 days")],
)
def test_a_duration_is_given_in_a_unit_that_suits_it(seconds, text):
    assert duration(seconds) == text


@pytest.mark.parametrize(
    ("name", "value", "usual", "text"),
    [
        ("mistakes", 1, 0, "1 mistake so far. Others at this point: 0."),
        ("mistakes", 7, 2, "7 mistakes so far. Others at this point: 2."),
        ("error_rate", 0.8, 0.25, "80% of this session's answers were wrong. Others at this point: 25%."),
        ("error_rate", 0.3, 0.25, None),
        ("length_against_usual", 1.04, 0.5, None),
        (
            "length_against_usual",
            3.2,
            0.5,
            "The session has 3 times as many answers as is usual for the learner.",
        ),
        ("last_gap", 130, 110, None),
        ("mistakes", 0, 3, None),
        ("excess_errors", -0.3, -4, None),
        ("excess_errors", 2.2, -4, "2 more mistakes than the items' difficulty suggests."),
        ("length_against_usual", 0.6, 0.2, None),
        ("earlier_sessions", 0, 9, "This is the learner's first session."),
        ("school_hours", 0, 1, "The learner is working outside school hours."),
    ],
)
def test_a_sentence_is_for_a_teacher_or_is_left_out(name, value, usual, text):
    assert sentence(BY_NAME[name], value, usual, value > usual, "Others at this point") == text


def test_where_every_answer_is_wrong_only_those_who_keep_trying_need_help_with_the_subject():
    features = np.full((4, WIDTH), np.nan, "f4")
    features[:, F.wrong_streak], features[:, F.rapid_share] = [1, 2, 6, 6], [np.nan, 0, 0, 1]
    assert needs_help(features, [[]] * 4).tolist() == [False, False, True, False]
    assert needs_help(features[:1], [[("error_rate", 0.9, "")]]).all()
