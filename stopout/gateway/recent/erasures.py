"""Who has been erased lately. Their messages stay in the topics, and must not come back to a board."""

import math
from datetime import datetime

import msgspec

from models.engine.erasure import may_erase
from stopout.gateway.messages import Fields, epoch_ms
from stream.faustfix.records import Record


class _Event(msgspec.Struct):
    type: str | None = None
    time: datetime | float | None = None


class _Erasure(msgspec.Struct):
    stamp: int
    time: float
    returned_at: float = math.inf


class Erasures:
    def __init__(self) -> None:
        self._latest: dict[bytes, _Erasure] = {}

    def note(self, record: Record) -> bool:
        """Remember a record of the events topic if it is an erasure, and return whether it is a new one."""
        if not record.key or not record.value or not may_erase(record.value):
            return False
        try:
            event = msgspec.json.decode(record.value, type=_Event)
        except msgspec.DecodeError, UnicodeError, RecursionError:
            return False
        if event.type != "erase":
            return False
        time = epoch_ms(event.time) if isinstance(event.time, datetime) else event.time or record.timestamp
        time, known = min(time, record.timestamp), self._latest.get(record.key)
        if known and known.time >= time:
            return False  # it has been sent again, and a worker ignores it too
        self._latest[record.key] = _Erasure(record.timestamp, time)
        return True

    def hide(self, key: bytes, stamp: int, fields: Fields) -> bool:
        """Whether a message is about the time before an erasure.

        A worker that is behind publishes such messages afterwards, so their stamps do not settle it.
        Only the start of a later session shows that the learner has returned.
        """
        if (erasure := self._latest.get(key)) is None:
            return False
        later = stamp > erasure.stamp and (fields.time is None or epoch_ms(fields.time) > erasure.time)
        if later and fields.position == 1 and fields.cause is None:
            erasure.returned_at = min(erasure.returned_at, stamp)
        return stamp < erasure.returned_at

    def forget_before(self, stamp: int) -> None:
        self._latest = {key: each for key, each in self._latest.items() if each.stamp >= stamp}
