"""The gateway's routes, and the parts behind them."""

import asyncio
from collections.abc import Collection
from pathlib import Path

import jwt
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from producers.mapping.messages import Translator
from producers.partitioners import Partitioner
from stopout.gateway import limits, openapi
from stopout.gateway.feed import Feed
from stopout.gateway.guards import Guards
from stopout.gateway.intake import Intake
from stopout.gateway.metrics import Metrics
from stopout.gateway.news import News
from stopout.gateway.outbox import Outbox
from stopout.gateway.recent.learners import TICK_MS
from stopout.gateway.refusal import json_response
from stopout.gateway.streaming import stream
from stream.kafka.broker import Broker
from stream.kafka.topics import Topics

_BOARD = Path(__file__).with_name("board")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_TIDY_S = 60


class Gateway:
    def __init__(
        self,
        broker: Broker,
        topics: Topics,
        partitions: int,
        partitioner: Partitioner,
        key: jwt.Key,
        origins: Collection[str],
        translator: Translator,
    ) -> None:
        self.news, self.metrics, self._throttle = News(partitions), Metrics(topics.app), limits.Throttle()
        self.feed = Feed(broker, topics, self.news)
        # A board must say that it is out of date, and without Kafka it is.
        self.outbox = Outbox(
            broker, topics.events, partitions, partitioner, on_outage=self.news.audience.dismiss
        )
        self._intake = Intake(translator, self.outbox, self.news, self._throttle, self.metrics)
        self._guards = Guards(key, origins, self.metrics)
        self.metrics.gauge("ready", "1 while /readyz answers 200.", self.outbox.connected.is_set)
        self.metrics.gauge("streams", "Open streams, boards among them.", self.news.audience.__len__)
        self.metrics.gauge("learners", "Learners of the last hour, in memory.", self.news.learners.__len__)

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._guards.answer], client_max_size=limits.BODY_BYTES + 1)
        app.on_response_prepare.append(self._guards.add_headers)
        app.router.add_post("/v1/events", self._events)
        app.router.add_post("/xapi/statements", self._events)
        app.router.add_put("/xapi/statements", self._events)
        app.router.add_get("/v1/stream", self._stream, allow_head=False)
        # These hold nothing about any learner, so they need no token.
        app.router.add_get("/", _file(_BOARD / "index.html"))
        for path in _BOARD.iterdir():
            if path.suffix in _TYPES:
                app.router.add_get(f"/board/{path.name}", _file(path))
        app.router.add_get("/openapi.json", _openapi)
        app.router.add_get("/healthz", _health)
        app.router.add_get("/readyz", self._readiness)
        app.router.add_get("/metrics", self._metrics)
        return app

    async def keep_time(self) -> None:
        while True:
            for _ in range(_TIDY_S * 1000 // TICK_MS):
                await asyncio.sleep(TICK_MS / 1000)
                self.news.tick()
            self.news.tidy()
            self._throttle.forget_paid()

    async def _events(self, request: web.Request) -> web.Response:
        grant = self._guards.grant(request, "send")
        self.outbox.require_kafka()
        with self._throttle.admit(grant.scope):
            return await self._intake.post(request, grant)

    async def _stream(self, request: web.Request) -> web.StreamResponse:
        grant = self._guards.grant(request, "read")
        self.outbox.require_kafka()
        with self._throttle.admit(grant.scope):
            return await stream(request, grant, self.news, self.metrics)

    async def _readiness(self, _: web.Request) -> web.Response:
        self.outbox.require_kafka()
        return web.Response(text="ok\n")

    async def _metrics(self, _: web.Request) -> web.Response:
        body = generate_latest(self.metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})


async def _health(_: web.Request) -> web.Response:
    return web.Response(text="ok\n")


async def _openapi(_: web.Request) -> web.Response:
    return json_response(openapi.document())


def _file(path: Path) -> Handler:
    body = path.read_bytes()

    async def handler(_: web.Request) -> web.Response:
        return web.Response(body=body, content_type=_TYPES[path.suffix], charset="utf-8")

    return handler
