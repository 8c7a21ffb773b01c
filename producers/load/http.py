"""Through a gateway, a load test sends batches whose scores come on the stream, or requests that wait."""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
import msgspec
import numpy as np
import polars as pl

from models.errors import StopoutError
from models.schema.fields import Field
from producers.load.routes import Arrivals, Moments, Route
from producers.pacing import Records, to_records

# The context key under which a test's learners are, so that its stream has nobody else.
CONTEXT = "loadtest"
_BATCH_EVENTS, _BATCH_EVERY_S = 2_000, 0.005
_CONNECTIONS = 1_000
_SCORE = re.compile(rb"event: score\ndata: (.*)\n")


class _Answer(msgspec.Struct):
    score: msgspec.Raw


class _Client:
    def __init__(self, session: aiohttp.ClientSession, url: str, run: str) -> None:
        self._session, self._url, self._run = session, url, run

    def records(self, events: pl.DataFrame, own_fields: tuple[Field, ...]) -> Records:
        return to_records(events.with_columns(pl.lit(self._run).alias(f"context.{CONTEXT}")), 1, own_fields)

    async def _post(self, query: str, body: bytes) -> bytes:
        async with self._session.post(f"{self._url}/v1/events{query}", data=body) as response:
            await _check(response)
            return await response.read()


class _InBatches(_Client):
    brings_alerts = False
    stream: aiohttp.StreamReader
    _rest = b""

    async def send(self, records: Records, due: Moments) -> Moments:
        done, queued = 0, np.empty(len(due))
        while done < len(due):
            await asyncio.sleep(max(due[done] + _BATCH_EVERY_S - time.monotonic(), 0))
            end = min(max(int(due.searchsorted(time.monotonic())), done + 1), done + _BATCH_EVENTS)
            queued[done:end] = time.monotonic()
            await self._post("", b"[%b]" % b",".join(records.values[done:end]))
            done = end
        return queued

    async def listen(self, arrivals: Arrivals) -> None:
        async for chunk in self.stream.iter_any():
            whole, _, self._rest = (self._rest + chunk).rpartition(b"\n\n")
            arrivals.append((time.monotonic(), _SCORE.findall(whole + b"\n")))


class _Waiting(_Client):
    brings_alerts = True
    _arrivals: Arrivals

    def records(self, events: pl.DataFrame, own_fields: tuple[Field, ...]) -> Records:
        # The gateway dates them, so that their alerts are live ones.
        return super().records(events.drop("time"), own_fields)

    async def send(self, records: Records, due: Moments) -> Moments:
        queued = np.empty(len(due))
        try:
            async with asyncio.TaskGroup() as requests:
                for index, value in enumerate(records.values):
                    await asyncio.sleep(max(due[index] - time.monotonic(), 0))
                    queued[index] = time.monotonic()
                    requests.create_task(self._ask(value))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return queued

    async def listen(self, arrivals: Arrivals) -> None:
        self._arrivals = arrivals

    async def _ask(self, event: bytes) -> None:
        score = bytes(msgspec.json.decode(await self._post("?wait=true", event), type=_Answer).score)
        if score != b"null":
            self._arrivals.append((time.monotonic(), [score]))


@asynccontextmanager
async def by_gateway(
    url: str, run: str, send_token: str, read_token: str, wait: bool
) -> AsyncIterator[Route]:
    """The token for reading must be confined to the context `CONTEXT`, with the value `run`."""
    url, connector = url.rstrip("/"), aiohttp.TCPConnector(limit=_CONNECTIONS)
    timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=60)
    try:
        async with aiohttp.ClientSession(
            connector=connector, headers=_bearer(send_token), timeout=timeout
        ) as session:
            if wait:
                yield _Waiting(session, url, run)
                return
            async with session.get(f"{url}/v1/stream", headers=_bearer(read_token)) as response:
                await _check(response)
                route = _InBatches(session, url, run)
                route.stream = response.content
                yield route
    except aiohttp.ClientError as error:
        raise StopoutError(f"cannot use the gateway at {url}: {error}") from None


def _bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


async def _check(response: aiohttp.ClientResponse) -> None:
    if response.status not in (200, 202):
        raise StopoutError(
            f"the gateway answered {response.status}: {(await response.text(errors='replace'))[:300]}"
        )
