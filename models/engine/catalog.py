"""The features by name. A name is also the stable code of an alert's reason."""

from typing import NamedTuple

from models.engine.row import MAX_PHASES


class Feature(NamedTuple):
    name: str
    sentence: str  # `{}` stands for the value
    in_papers: bool = False
    # For a feature that holds the code of a label and not a quantity: the event field it comes from.
    label_of: str | None = None


FEATURES = (
    Feature("position", "This is submission {} of the session.", True),
    Feature("successes", "Right answers so far: {}.", True),
    Feature("mistakes", "Mistakes so far: {}.", True),
    Feature("first_solutions", "Items seen for the first time: {}.", True),
    Feature("distracted", "Answers sent with a field left empty: {}.", True),
    Feature("difficulty", "The items' average difficulty is {}.", True),
    Feature("retries", "Retries so far: {}.", True),
    Feature("steps_left", "The platform's count of steps left is {}.", True),
    Feature("school_hours", "In school hours: {}.", True),
    Feature("class_level", "The learner is in school year {}.", True),
    Feature("years_registered", "Years since signing up: {}.", True),
    Feature("pending_tasks", "Assignments waiting: {}.", True),
    Feature("previous_break", "This assignment was broken off before: {}.", True),
    Feature("is_student", "The account is a student's: {}.", True),
    Feature("topic", "The topic is {}.", True, "topic"),
    Feature("assignment_kind", "The kind of assignment is {}.", True, "assignment_kind"),
    Feature("phase", "The exercise is in the phase {}.", False, "phase"),
    Feature("item", "The item is {}.", False, "item_id"),
    Feature("item_run", "Answers in a row to the same item: {}."),
    Feature("error_rate", "The share of wrong answers in this session is {}."),
    Feature("recent_errors", "The share of wrong answers lately is {}."),
    Feature("wrong_streak", "Wrong answers in a row: {}."),
    Feature("right_streak", "Right answers in a row: {}."),
    Feature("excess_errors", "Mistakes beyond what the items' difficulty suggests: {}."),
    Feature("errors_against_usual", "The share of wrong answers differs from the learner's usual by {}."),
    Feature("last_gap", "This answer took {} seconds."),
    Feature("typical_gap", "Answers in this session typically take {} seconds."),
    Feature("recent_gap", "Recent answers took about {} seconds each."),
    Feature("longest_gap", "The longest wait for an answer was {} seconds."),
    Feature("shortest_gap", "The quickest answer took {} seconds."),
    Feature("first_gap", "The second answer came {} seconds after the first."),
    Feature("rapid_share", "The share of answers given in under five seconds is {}."),
    Feature("gap_spread", "The pace varies by a factor of {}."),
    Feature("pace_change", "This answer took {} times as long as is typical of the session."),
    Feature("pace_against_usual", "Answers take {} times as long as is usual for the learner."),
    Feature("session_seconds", "The session has lasted {} seconds."),
    Feature("pause", "The session began {} seconds after the learner's previous answer."),
    Feature("visit_seconds", "The learner has worked for {} seconds without a long pause."),
    Feature("visit_sessions", "Sessions started since the last long pause: {}."),
    Feature("open_sessions", "Other sessions left open: {}."),
    Feature("earlier_sessions", "Earlier sessions: {}."),
    Feature("earlier_unfinished", "Earlier sessions left unfinished: {}."),
    Feature("unfinished_rate", "The share of earlier sessions left unfinished is {}."),
    Feature("left_rate", "The share of other sessions left unfinished or open is {}."),
    Feature("recent_unfinished", "The share of recent sessions left unfinished is {}."),
    Feature("unfinished_run", "Sessions left unfinished in a row: {}."),
    Feature("usual_length", "The learner's sessions usually have {} submissions."),
    Feature("usual_finished_length", "Sessions that the learner finishes usually have {} submissions."),
    Feature("usual_unfinished_length", "The learner usually gives up after {} submissions."),
    Feature("longest_length", "The learner's longest earlier session had {} submissions."),
    Feature("length_against_usual", "The session has {} times the learner's usual submissions."),
    Feature("length_against_longest", "The session has {} times the submissions of the learner's longest."),
    Feature("usual_seconds", "The learner's sessions usually last {} seconds."),
    Feature("usual_error_rate", "The learner's usual share of wrong answers is {}."),
    Feature("usual_gap", "The learner's answers usually take {} seconds."),
)
NAMES = tuple(feature.name for feature in FEATURES)
BY_NAME = {feature.name: feature for feature in FEATURES}
AT_ZERO = {
    "session_seconds": "The session has only just begun.",
    "visit_seconds": "The learner has only just started work.",
    "earlier_sessions": "This is the learner's first session.",
}
YES_OR_NO = ("school_hours", "previous_break", "is_student")

# The papers sum a one-hot phase. Phases are free text, so a feature row ends with the codes of the
# session's first phases (NaN where unused) and then their counts, and the model picks those it knows.
PHASE_CODES = len(FEATURES)
PHASE_COUNTS = PHASE_CODES + MAX_PHASES
WIDTH = PHASE_COUNTS + MAX_PHASES
PHASE_COUNT = Feature("phase_count", "Answers so far in the phase {label}: {}.", True)
BY_NAME[PHASE_COUNT.name] = PHASE_COUNT

# The optional event fields, with the features that rest on each.
RESTING_ON = {
    "time": (
        *("last_gap", "typical_gap", "recent_gap", "longest_gap", "gap_spread", "pace_change"),
        *("pace_against_usual", "session_seconds", "pause", "visit_seconds", "visit_sessions"),
        *("shortest_gap", "first_gap", "rapid_share", "usual_seconds", "usual_gap"),
    ),
    "session_id": ("open_sessions",),
    "item_id": ("item", "item_run"),
    "phase": ("phase", "phase_count"),
    "difficulty": ("difficulty", "excess_errors"),
    "first_solution": ("first_solutions",),
    **{name: (name,) for name in ("topic", "assignment_kind", "distracted", "retries", "steps_left")},
    **{name: (name,) for name in ("class_level", "years_registered", "pending_tasks", *YES_OR_NO)},
}

# Features that tell much the same story. An alert's reasons name only the strongest of each group.
_AKIN = (
    "position session_seconds visit_seconds successes first_solutions length_against_usual "
    "length_against_longest",
    "mistakes error_rate excess_errors errors_against_usual",
    "recent_errors wrong_streak right_streak",
    "last_gap recent_gap pace_change",
    "typical_gap first_gap shortest_gap longest_gap pace_against_usual",
    "earlier_unfinished unfinished_rate left_rate recent_unfinished unfinished_run",
    "usual_length usual_finished_length longest_length usual_seconds",
)
STORY = {name: group for group in _AKIN for name in group.split()}

# These draw on earlier sessions, so they move by themselves while a deployment ages or after a cold start.
HISTORY = frozenset(NAMES[NAMES.index("pause") :]) | {
    "previous_break",
    "errors_against_usual",
    "pace_against_usual",
}
