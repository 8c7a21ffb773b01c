"""Starts a gateway on its address, and stops it without cutting off a request."""

import asyncio
import gc
import logging
import resource
import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import jwt
from aiohttp import web
from yarl import URL

from models.errors import StopoutError
from producers.mapping.messages import Translator
from producers.survey.partitioner import partitioner_in_use
from stopout.gateway import limits
from stopout.gateway.app import Gateway
from stream.kafka.broker import Broker
from stream.kafka.topics import Topics, require

log = logging.getLogger(__name__)

# aiohttp's own log quotes malformed requests, and so their tokens.
_UNLOGGED = logging.getLogger(f"{__name__}.http")
_UNLOGGED.disabled = True


@dataclass(frozen=True)
class Site:
    host: str = "127.0.0.1"
    port: int = 0
    tls: ssl.SSLContext | None = None
    origins: Sequence[str] = ()


def tls_context(cert: Path | None, key: Path | None) -> ssl.SSLContext | None:
    if cert is None:
        if key:
            raise StopoutError("--https-key needs --https-cert")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(cert, key, password=b"")
    except OSError as error:
        raise StopoutError(f"cannot load the HTTPS files, which must be unencrypted PEM: {error}") from None
    return context


def origin(text: str) -> str:
    """Spell an origin as a browser does."""
    with suppress(ValueError):
        url = URL(text)
        if url.scheme in ("http", "https") and url.host and "*" not in url.host and url.path_qs == "/":
            return str(url.origin())
    raise StopoutError(f"--allow-origin takes one origin, such as https://learn.example.org, not {text!r}")


@asynccontextmanager
async def serving(
    broker: Broker, topics: Topics, key: jwt.Key, translator: Translator, site: Site
) -> AsyncIterator[str]:
    """Yield the gateway's URL once it knows the last hour. If one of its parts fails, so does the caller."""
    partitions, partitioner = await require(broker, topics.events), await partitioner_in_use(broker, topics)
    gateway = Gateway(broker, topics, partitions, partitioner, key, site.origins, translator)
    await gateway.feed.catch_up()
    runner = web.AppRunner(
        gateway.application(),
        access_log=None,
        logger=_UNLOGGED,
        keepalive_timeout=limits.IDLE_S,
        handler_cancellation=True,
        shutdown_timeout=limits.KAFKA_S + limits.WAIT_S,
    )
    await runner.setup()
    try:
        async with asyncio.TaskGroup() as tasks, AsyncExitStack() as stack:
            for part in (gateway.outbox.run(), gateway.feed.follow(), gateway.keep_time()):
                stack.callback(tasks.create_task(part).cancel)
            stack.push_async_callback(runner.cleanup)
            stack.callback(gateway.news.audience.dismiss)
            await gateway.outbox.connected.wait()
            server = await _listen(runner, site)
            stack.callback(server.close)
            gc.freeze()  # or each full collection would go through all the libraries, and delay requests
            port = server.sockets[0].getsockname()[1]
            yield str(URL.build(scheme="https" if site.tls else "http", host=site.host, port=port))
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


class _Full(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()


async def _listen(runner: web.AppRunner, site: Site) -> asyncio.Server:
    _allow_open_files(2 * limits.CONNECTIONS)
    http = runner.server
    assert http is not None

    def protocol() -> asyncio.Protocol:
        return http() if len(http.connections) < limits.CONNECTIONS else _Full()

    try:
        return await asyncio.get_running_loop().create_server(
            protocol, site.host, site.port, ssl=site.tls, backlog=1024
        )
    except (OSError, UnicodeError) as error:
        raise StopoutError(f"cannot listen on {site.host}:{site.port}: {error}") from None


def _allow_open_files(count: int) -> None:
    """Many systems start a process with a limit of 1,024."""
    with suppress(ValueError, OSError):
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count:
            resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))
