"""POST /v1/events and /xapi/statements: from a body to events in Kafka, and to a receipt for them."""

import asyncio
import time
from contextlib import suppress

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError

from producers.mapping.messages import Translator
from stopout.gateway import limits
from stopout.gateway.batch import Batch
from stopout.gateway.messages import fields_of
from stopout.gateway.metrics import Metrics
from stopout.gateway.news import News
from stopout.gateway.outbox import Outbox
from stopout.gateway.reader import Reader
from stopout.gateway.refusal import Refusal, json_response
from stopout.gateway.tokens import Grant, Scope


class Intake:
    def __init__(
        self, translator: Translator, outbox: Outbox, news: News, throttle: limits.Throttle, metrics: Metrics
    ) -> None:
        self._reader, self._outbox, self._news = Reader(translator), outbox, news
        self._throttle, self._metrics = throttle, metrics

    async def post(self, request: web.Request, grant: Grant) -> web.Response:
        started, wait = time.monotonic(), request.query.get("wait", "false").lower()
        if wait not in ("true", "false", "1", "0"):
            raise Refusal(400, "`wait` must be true or false")
        body = await _read(request)
        self._throttle.charge(grant.scope, len(body) // limits.BYTES_AN_EVENT)
        batch = await self._reader.read(body)
        self._throttle.charge(grant.scope, max(batch.size - 1, 0))
        if wait in ("true", "1") and batch.size > 1:
            raise Refusal(400, f"?wait=true takes one event, and this request has {batch.size}")
        if grant.scope.confined:
            batch.confine(grant.scope, self._news.membership)
        if wait in ("false", "0"):
            await self._send(batch)
            return json_response(batch.receipt, batch.receipt.status)
        response = await self._send_and_wait(batch, grant.scope)
        self._metrics.waits.observe(time.monotonic() - started)
        return response

    async def _send(self, batch: Batch) -> None:
        if records := batch.records(self._outbox.partitions, self._outbox.partitioner, self._news.membership):
            await self._outbox.send(records)
        receipt = batch.receipt
        self._metrics.count_records(receipt.accepted, len(receipt.rejected), sum(receipt.skipped.values()))

    async def _send_and_wait(self, batch: Batch, scope: Scope) -> web.Response:
        score = alert = None
        pending = False
        if (awaited := batch.to_be_scored()) is None:
            await self._send(batch)
        else:
            with self._news.reply_to(*awaited) as reply:
                await self._send(batch)
                with suppress(TimeoutError):
                    async with asyncio.timeout(limits.WAIT_S):
                        await reply.complete.wait()
            score, alert = _if_covered(reply.score, scope), _if_covered(reply.alert, scope)
            pending = not reply.complete.is_set()
        body = {"score": score, "alert": alert, "pending": pending} | msgspec.structs.asdict(batch.receipt)
        return json_response(body, 202 if pending else batch.receipt.status)


async def _read(request: web.Request) -> bytes:
    too_large = Refusal(413, f"a body may have {limits.BODY_BYTES:,} bytes")
    if (request.content_length or 0) > limits.BODY_BYTES:
        raise too_large
    try:
        async with asyncio.timeout(limits.BODY_S):
            return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except TimeoutError:
        raise Refusal(408, f"the body did not arrive within {limits.BODY_S} seconds") from None
    except web.RequestPayloadError, HttpProcessingError, ConnectionError:
        raise Refusal(400, "the body is cut off, or not encoded as its headers say") from None


def _if_covered(json: bytes | None, scope: Scope) -> msgspec.Raw | None:
    """A resent `event_id` may be that of an event in another of the learner's contexts."""
    if json is None:
        return None
    fields = fields_of(json)
    return msgspec.Raw(json) if scope.covers(fields.learner_id, fields.context) else None
