"""One request's events: held to its token, and addressed to their partitions."""

from typing import Any

from msgspec.json import encode

from models.schema.decode import decode
from producers.partitioners import Partitioner, partitions_for
from stopout.gateway.outbox import Addressed
from stopout.gateway.receipt import BadRecord, Receipt
from stopout.gateway.recent.membership import Membership
from stopout.gateway.refusal import Refusal
from stopout.gateway.tokens import Scope

Event = dict[str, Any]


class Batch:
    def __init__(self, events: list[tuple[int, Event]], rejected: list[BadRecord], skipped: dict[str, int]):
        self._events, self._rejected, self._skipped = events, rejected, skipped
        self.size = len(events) + len(rejected) + sum(skipped.values())

    @property
    def receipt(self) -> Receipt:
        return Receipt(len(self._events), sorted(self._rejected, key=lambda bad: bad.index), self._skipped)

    def confine(self, scope: Scope, membership: Membership) -> None:
        """Give each event the token's context, and refuse them all if one is about anyone else."""
        for index, event in self._events:
            context = dict(scope.context) | _context(event)
            if cause := _trespass(event, context, scope, membership):
                raise Refusal(403, f"nothing was accepted, because of record {index}: {cause}")
            if context:
                event["context"] = context
        self._reject_oversized()

    def _reject_oversized(self) -> None:
        """A token's context can take an event past a limit."""
        events = [event for _, event in self._events]
        refusals = decode(list(map(key_of, events)), list(map(encode, events)))[1] if events else {}
        self._rejected += [
            BadRecord(self._events[place][0], None, each.reason) for place, each in refusals.items()
        ]
        self._events = [each for place, each in enumerate(self._events) if place not in refusals]

    def to_be_scored(self) -> tuple[bytes, str] | None:
        """Return the learner and the id of the first event, if it is one that gets a score."""
        for _, event in self._events[:1]:
            if event.get("type") in (None, "submission") and not event.get("completed"):
                return key_of(event), str(event["event_id"])
        return None

    def records(self, partitions: int, partitioner: Partitioner, membership: Membership) -> list[Addressed]:
        records, keys = [], [key_of(event) for _, event in self._events]
        homes = partitions_for(keys, partitions, partitioner)
        for (_, event), key, home in zip(self._events, keys, homes, strict=True):
            value = encode(event)
            if event.get("type") == "erase":
                # Producers differ in how they choose a partition, so the learner's row could be on any.
                records += [Addressed(number, key, value) for number in range(partitions)]
            else:
                membership.note(key, _context(event))  # now, since its score is some way off
                records.append(Addressed(home, key, value))
        return records


def _trespass(event: Event, context: dict[str, str], scope: Scope, membership: Membership) -> str | None:
    if event.get("type") == "erase":
        return "only an unconfined token can erase"
    if not scope.covers(str(event["learner_id"]), context):
        return "it names another learner or context than the token does"
    if not scope.learner and membership.is_elsewhere(key_of(event), scope):
        remedy = (
            "To add them to this one, send one of their events with an unconfined token or with their own"
        )
        return f"its learner belongs to another context. {remedy}"
    return None


def _context(event: Event) -> dict[str, str]:
    """Return the context as a worker reads it: an integer is its digits, and null or "" is absent."""
    given = event.get("context")
    return {key: str(value) for key, value in given.items() if value not in (None, "")} if given else {}


def key_of(event: Event) -> bytes:
    return str(event["learner_id"]).encode()
