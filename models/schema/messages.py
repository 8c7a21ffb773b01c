"""What Stopout publishes. The JSON Schemas are made from these types."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from models.schema.events import described

MessageId = Annotated[
    str, described("The same whenever the same input is processed again. Drop repeats by it.")
]
Sitting = Annotated[int, described("The session's ordinal for this learner, from 1.")]
Moment = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]
RefusalCode = Literal["empty", "too_large", "too_deep", "not_utf8", "not_json", "invalid", "wrong_key"]
MAX_REASONS = 3
Probability = Annotated[float, Meta(ge=0, le=1)]


Context = Annotated[dict[str, str] | None, described("What the platform sent as `context`.")]
Variant = Annotated[str | None, described("Which nudge this learner gets, if the workers compare several.")]


class Scored(Struct, gc=False):
    id: MessageId
    learner_id: str
    session_id: str | None
    event_id: str | None
    time: Moment | None
    sitting: Sitting
    position: Annotated[int, described("The submission's ordinal in the sitting, from 1.")]
    risk: Annotated[Probability, described("The probability of dropout, with no rebalancing.")]
    model: Annotated[str, described("The id of the model bundle.")]
    leaving_soon: Annotated[
        Probability | None, described("The probability of dropout with at most two more answers.")
    ] = None
    topic: str | None = None
    context: Context = None


class Score(Scored, gc=False):
    """The risk after one submission."""

    quiet_at: Annotated[
        Moment | None, described("If no answer has come by then, the learner has more likely left than not.")
    ] = None
    schema_version: Literal[1] = 1


class Reason(Struct, gc=False):
    """A feature that raised the score."""

    code: Annotated[str, described("Stable: safe to branch on.")]
    value: float | str | None
    text: Annotated[
        str, described("Plain text that may hold the platform's own labels. Escape it to show it.")
    ]


class Alert(Scored, gc=False, kw_only=True):
    """A change in whether a session needs attention."""

    type: Literal["raised", "escalated", "cleared"]
    level: Annotated[Literal["elevated", "high"], described("On `cleared`, the level that ends.")]
    intervention: Literal["subject_specific", "motivational"] | None = None
    reasons: tuple[Reason, ...] = ()
    expires_at: Annotated[Moment | None, described("Do not act after this. Null on `cleared`.")] = None
    variant: Variant = None
    cause: Annotated[
        Literal["recovered", "completed", "abandoned", "erased"] | None, described("Only on `cleared`.")
    ] = None
    schema_version: Literal[1] = 1


class Outcome(Struct, gc=False):
    """How a sitting ended. The highest revision holds."""

    id: MessageId
    sitting_id: Annotated[str, described("The same for every revision of this sitting's outcome.")]
    learner_id: str
    session_id: str | None
    sitting: Sitting
    time: Annotated[Moment | None, described("Of the last submission.")]
    outcome: Literal["completed", "abandoned"]
    submissions: int
    peak_risk: Annotated[Probability | None, described("Null if no submission was scored.")]
    alerted: Annotated[bool, described("An alert was raised, or in the holdout would have been.")]
    alerted_at: Annotated[int | None, described("The position of the first alert.")]
    arm: Annotated[Literal["treatment", "holdout"], described("Nobody in the holdout may be nudged.")]
    revision: Annotated[int, described("The sitting's events so far, so it rises in uneven steps.")]
    started_at: Annotated[Moment | None, described("The time of the first submission.")] = None
    topic: Annotated[str | None, described("The last one that the sitting had.")] = None
    item_id: Annotated[str | None, described("The last one that the sitting had.")] = None
    context: Context = None
    variant: Variant = None
    trial: Annotated[str | None, described("The workers' --salt.")] = None
    live: Annotated[
        bool, described("The sitting began under this trial, and arrived in time for a nudge.")
    ] = True
    schema_version: Literal[1] = 1


class Rejected(Struct, gc=False):
    """A record that was not a valid event."""

    id: MessageId
    code: RefusalCode
    reason: str
    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    truncated: Annotated[
        bool, described("The original is not here in full: it is too large, or the bridge read it.")
    ]
    schema_version: Literal[1] = 1
