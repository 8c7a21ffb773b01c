"""The demo's class: each seat acts out sessions of the log, live, through a real gateway and worker."""

import asyncio
import random
from collections.abc import Callable, Iterator
from itertools import count, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
import orjson
import polars as pl

from models.schema.events import IDLE_MS
from producers.files import LogOptions
from producers.load.crowd import anonymous
from producers.mapping.messages import Translator
from producers.pacing import to_records
from producers.simulate import INVENTED
from stopout.flags.kafka import KafkaFlags
from stopout.gateway.server import Site, serving
from stopout.gateway.tokens import Scope, issue, new_key
from stopout.scratch import Source
from stopout.workers import own_workers
from stream.kafka.broker import Broker
from stream.kafka.sender import now_ms
from stream.kafka.topics import Topics

# The class works this many times as fast as the log's learners did.
SPEED = 5
_CLASS = "7b"
_NAMES = (
    "Badger Beaver Crane Dolphin Falcon Fox Gecko Hare Hedgehog Heron Ibex Koala Lemur Lynx Marten Newt"
    " Otter Owl Panda Puffin Robin Seal Tapir Wren"
)
_LEARNERS = 300
# More learners leave than in the log, and more are alerted than by default, so that there is more to see.
_LEAVERS_WEIGHT, _ALERT_RATE = 2, 0.15
_USUAL_GAP_S, _LONGEST_GAP_S = 3, 20
# After a session: long enough to see a learner finished, or to see one go quiet.
_REST_S, _SILENCE_S = 10, 40
_TOKEN_HOURS = 7 * 24


class Turn(NamedTuple):
    event: dict[str, Any]
    pause_s: float  # after it


Role = list[Turn]  # one session of the log


def quickened(log: pl.DataFrame) -> pl.DataFrame:
    """Return the log at the class's pace. The model must learn from that, or everyone would seem hasty."""
    log = log.drop("assignment_kind", strict=False)  # a class in a lesson has but one
    if "time" not in log:
        return log
    gap = pl.col("time").dt.epoch("ms").forward_fill().diff().fill_null(0)
    saved = pl.when(gap.is_between(0, IDLE_MS)).then(gap - gap // SPEED).otherwise(0).cum_sum()
    return log.with_columns(pl.col("time") - pl.duration(milliseconds=saved.over("learner_id")))


async def teach(
    kafka: KafkaFlags,
    broker: Broker,
    topics: Topics,
    model: Path,
    source: Source,
    port: int,
    announce: Callable[[str], None],
) -> None:
    """Run until cancelled. `announce` gets the board's link."""
    key = new_key()
    translator = Translator(LogOptions(), keep_unknown=True, date_on_arrival=True)
    headers = {"Authorization": f"Bearer {issue(key, ['send'], Scope(), _TOKEN_HOURS)}"}
    roles = list(_roles(source))
    async with (
        own_workers(kafka, topics.app, model, flags=[f"--alert-rate={_ALERT_RATE}"]) as (worker,),
        serving(broker, topics, key, translator, Site(port=port)) as url,
        aiohttp.ClientSession(url, headers=headers) as session,
    ):
        seats = [asyncio.create_task(_sit(session, name, roles)) for name in _NAMES.split()]
        announce(f"{url}/#token={issue(key, ['read'], Scope((('class', _CLASS),)), _TOKEN_HOURS)}")
        try:
            while True:
                worker.check()
                for seat in (await asyncio.wait(seats, timeout=1))[0]:
                    seat.result()
        finally:
            for seat in seats:
                seat.cancel()


async def _sit(session: aiohttp.ClientSession, name: str, roles: list[Role]) -> None:
    async def post(event: dict[str, Any]) -> None:
        (await session.post("/v1/events", json=event)).release()

    weights = [_LEAVERS_WEIGHT if role[-1].pause_s == _SILENCE_S else 1 for role in roles]
    for round_ in count():
        who = {"learner_id": f"{INVENTED}{name}-{round_}", "context": {"class": _CLASS, "label": name}}
        (role,) = random.choices(roles, weights)
        # The lesson is under way when the board opens: the first answers come at once, dated back.
        head_start = 0 if round_ else random.randrange(len(role))
        ago_s = sum(turn.pause_s for turn in role[:head_start])
        for index, (event, pause_s) in enumerate(role):
            await post(event | who | {"time": now_ms() - round(ago_s * 1000)})
            if round_ and not index:  # the seat's tile passes to the new learner
                await post({"learner_id": f"{INVENTED}{name}-{round_ - 1}", "type": "erase"})
            if index < head_start:
                ago_s -= pause_s
            else:
                await asyncio.sleep(pause_s)


def _roles(source: Source) -> Iterator[Role]:
    for _, events in islice(anonymous(source.events).group_by("learner_id"), _LEARNERS):
        times = events["time"].dt.epoch("ms") if "time" in events else [None] * len(events)
        values: Iterator[dict[str, Any]] = map(
            orjson.loads, to_records(events.drop("event_id", strict=False), 1, source.own_fields).values
        )
        role: Role = []
        for (event, time), (following, later) in pairwise([*zip(values, times, strict=True), ({}, None)]):
            gap_s = (later - time) / 1000 if time and later else _USUAL_GAP_S
            ends = event.get("completed") or event.get("type") == "session_end"
            goes_on = following and following.get("session_id") == event.get("session_id")
            if goes_on and not ends and gap_s * 1000 <= IDLE_MS:
                role.append(Turn(event, min(max(gap_s, 0), _LONGEST_GAP_S)))
            else:
                yield [*role, Turn(event, _REST_S if ends else _SILENCE_S)]
                role = []
