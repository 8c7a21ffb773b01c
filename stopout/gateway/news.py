"""Where each record of an app's topics goes: into memory, to the streams, and to a request that waits."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec

from stopout.gateway.audience import Audience
from stopout.gateway.messages import Erased, Fields, Kind, Message, as_shown, fields_of, frame
from stopout.gateway.recent.erasures import Erasures
from stopout.gateway.recent.learners import WINDOW_MS, Learners
from stopout.gateway.recent.membership import Membership
from stream.faustfix.records import Record
from stream.kafka.sender import now_ms


class Reply:
    """A reply gathers one event's score, and the alert that the score announces."""

    def __init__(self, event_id: str) -> None:
        self.score: bytes | None = None
        self.complete = asyncio.Event()
        self._event_id, self._alerts = event_id, dict[str, bytes]()
        self._alert_id: str | None = None

    @property
    def alert(self) -> bytes | None:
        return self._alerts.get(self._alert_id or "")

    def offer(self, kind: Kind, json: bytes, fields: Fields) -> None:
        if fields.event_id != self._event_id:
            return
        if kind == "score":
            self.score, self._alert_id = json, fields.alert
        elif kind == "alert":
            self._alerts[fields.id] = json
        if self.score and (self._alert_id is None or self.alert):
            self.complete.set()


class News:
    def __init__(self, partitions: int) -> None:
        self.learners, self.membership, self.audience = Learners(), Membership(), Audience()
        self.alert_offsets = [0] * partitions  # after the last alert of each partition
        self._erasures = Erasures()
        self._replies: dict[bytes, list[Reply]] = {}

    def take_events(self, records: Sequence[Record]) -> None:
        for record in records:
            if self._erasures.note(record):
                self._erase(record.key or b"")
            elif record.key:
                self.learners.heard_from(record.key, record.timestamp)

    def take_messages(self, kind: Kind, partition: int, records: Sequence[Record]) -> None:
        oldest = now_ms() - WINDOW_MS
        for record in records:
            if kind == "alert":
                self.alert_offsets[partition] = record.offset + 1
            try:
                json, fields = as_shown(kind, record)
            except msgspec.DecodeError, UnicodeError:
                continue  # no worker wrote this, and it must not stop every gateway
            key = fields.learner_id.encode()
            for reply in self._replies.get(key, ()):
                reply.offer(kind, json, fields)
            # Whoever has seen an alert raised must see it cleared, but then nothing more.
            if fields.cause != "erased":
                if self._erasures.hide(key, record.timestamp, fields):
                    continue
                if kind == "score" and not fields.context:
                    json, fields = self._in_its_sessions_context(key, json, fields)
                self.membership.note(key, fields.context)
                if record.timestamp >= oldest:
                    self.learners.add(
                        key, Message(kind, json, record.timestamp, partition, record.offset), fields
                    )
            if scopes := self.audience.scopes_for(fields.learner_id, fields.context):
                self.audience.tell(scopes, frame(kind, json, self.bookmark() if kind == "alert" else b""))

    def tick(self) -> None:
        now = now_ms()
        for quiet in self.learners.advance(now):
            scopes = self.audience.scopes_for(quiet.learner_id, quiet.context)
            self.audience.tell(scopes, frame("quiet", msgspec.json.encode(quiet)))
        self.audience.flush()

    def tidy(self) -> None:
        self._erasures.forget_before(now_ms() - 24 * WINDOW_MS)

    def bookmark(self) -> bytes:
        """Return the id of a server-sent event, by which any gateway can tell which alerts came before it."""
        return b".".join(b"%d" % offset for offset in self.alert_offsets)

    @contextmanager
    def reply_to(self, key: bytes, event_id: str) -> Iterator[Reply]:
        reply = Reply(event_id)
        # A resent event gets no second score, so the first one answers it.
        if (learner := self.learners.get(key)) and learner.score:
            for alert in learner.alerts:
                reply.offer("alert", alert.json, fields_of(alert.json))
            reply.offer("score", learner.score, fields_of(learner.score))
        self._replies.setdefault(key, []).append(reply)
        try:
            yield reply
        finally:
            self._replies[key].remove(reply)
            if not self._replies[key]:
                del self._replies[key]

    def _in_its_sessions_context(self, key: bytes, score: bytes, fields: Fields) -> tuple[bytes, Fields]:
        """An alert has the last context of its session. A board that gets it needs the scores as well."""
        learner = self.learners.get(key)
        if learner and learner.contexts and learner.score and learner.sitting == fields.sitting:
            score = msgspec.json.encode(
                msgspec.json.decode(score) | {"context": fields_of(learner.score).context}
            )
            return score, fields_of(score)
        return score, fields

    def _erase(self, key: bytes) -> None:
        self.membership.forget(key)
        if learner := self.learners.remove(key):
            told = filter(None, [learner.score, *(each.json for each in learner.alerts + learner.outcomes)])
            contexts = [*(fields_of(json).context for json in told), *({k: v} for k, v in learner.contexts)]
            scopes = {scope for each in contexts for scope in self.audience.scopes_for(key.decode(), each)}
            self.audience.tell(list(scopes), frame("erased", msgspec.json.encode(Erased(key.decode()))))
