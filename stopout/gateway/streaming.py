"""GET /v1/stream: the present state of a token's learners, and then their news, as server-sent events."""

import asyncio
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import batched

import msgspec
from aiohttp import web

from stopout.gateway import limits
from stopout.gateway.audience import Listener
from stopout.gateway.messages import Ready, frame
from stopout.gateway.metrics import Metrics
from stopout.gateway.news import News
from stopout.gateway.tokens import Grant, Scope
from stream.kafka.sender import now_ms

# A comment this often lets a client tell a dead connection from a silent class.
HEARTBEAT_S = 5
# Writes are this far apart at least, since each costs as much as a hundred messages.
_PACE_S = 0.02
_FRAMES_AT_ONCE = 200
_HEADERS = {"Content-Type": "text/event-stream; charset=utf-8", "X-Accel-Buffering": "no"}


async def stream(request: web.Request, grant: Grant, news: News, metrics: Metrics) -> web.StreamResponse:
    response = web.StreamResponse(headers=_HEADERS)

    def hang_up() -> None:
        if not listener.closed and request.transport:
            metrics.dropped.inc()
            request.transport.abort()
        listener.close()

    async def write(chunk: bytes) -> None:
        async with asyncio.timeout(limits.STALL_S):
            await response.write(chunk)

    listener = Listener(hang_up)
    try:
        await response.prepare(request)
        with news.audience.joined(grant.scope, listener):
            frames = _present(news, grant.scope, request.headers.get("Last-Event-ID", ""))
            for some in batched(frames, _FRAMES_AT_ONCE, strict=False):
                await write(b"".join(some))
                await asyncio.sleep(0)
            while not listener.closed:
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(HEARTBEAT_S, grant.expires - time.time())):
                        await listener.woken.wait()
                if time.time() >= grant.expires:
                    break
                await write(b"".join(listener.take()) or b":\n\n")
                await asyncio.sleep(_PACE_S)
    except TimeoutError:
        hang_up()
    except ConnectionError:
        pass
    return response


def _present(news: News, scope: Scope, last_event_id: str) -> Iterator[bytes]:
    """Later alerts are left out, because the listener has joined and gets them as news."""
    ends, bookmark = list(news.alert_offsets), news.bookmark()
    missed = list(map(range, _reached(last_event_id, ends), ends, strict=True))
    for learner in news.learners.candidates(scope):
        if news.learners.get(learner.key) is learner:  # and not erased while the others were written
            yield from learner.frames(scope, now_ms(), missed)
    yield frame("ready", msgspec.json.encode(Ready(datetime.now(UTC), dict(scope.context))), bookmark)


def _reached(last_event_id: str, ends: list[int]) -> list[int]:
    """Return how far a client has had the alerts. In doubt it has had none, as a repeat beats a loss."""
    reached = [int(part) for part in re.findall(r"[0-9]{1,19}", last_event_id)]
    if len(reached) != len(ends):
        return [0] * len(ends)
    return [offset if offset <= end else 0 for offset, end in zip(reached, ends, strict=True)]
