"""How to reach Kafka. Every client of every verb is made here."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.conn import collect_hosts
from aiokafka.errors import KafkaError, SaslAuthenticationFailed, UnsupportedSaslMechanismError

from models.errors import StopoutError
from stream.faustfix import connection, records
from stream.faustfix.admin import Admin
from stream.faustfix.consumer import Consumer
from stream.kafka.tls import tls_context
from stream.kafka.tokens import TokenError, Tokens

# How long any request may be retried, which is the longest outage that is waited out.
PATIENCE_S = 120
# Event Hubs, like many load balancers, silently drops a connection that was idle for 240 seconds.
_IDLE_MS = 180_000
# A verb that is told to end is told again after this long.
_CLEAN_UP_S = 5
_WRONG_NAME = 62, 64  # OpenSSL's codes for a host's name and for an address


records.patch()
connection.patch()
# Its failures reach us as exceptions. Only a worker shows its log as well.
logging.getLogger("aiokafka").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Broker:
    address: str
    tls: bool = False
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None
    mechanism: str = "SCRAM-SHA-512"
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tokens: Tokens | None = None

    @cached_property
    def _security(self) -> dict[str, Any]:
        protocols = ("SASL_PLAINTEXT", "SASL_SSL") if self.username or self.tokens else ("PLAINTEXT", "SSL")
        return {
            "security_protocol": protocols[self.tls],
            "ssl_context": tls_context(self.ca, self.cert, self.key) if self.tls else None,
            "sasl_mechanism": "OAUTHBEARER" if self.tokens else self.mechanism,
            "sasl_oauth_token_provider": self.tokens,
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password,
        }

    def _client(self, **options: Any) -> dict[str, Any]:
        usual = {
            "bootstrap_servers": self.address,
            "client_id": "stopout",
            "request_timeout_ms": PATIENCE_S * 1000,
            "connections_max_idle_ms": _IDLE_MS,
            "metadata_max_age_ms": _IDLE_MS,
        }
        return usual | self._security | options

    def producer(self, transactional_id: str | None = None) -> AIOKafkaProducer:
        return AIOKafkaProducer(
            **self._client(enable_idempotence=True),
            transactional_id=transactional_id,
            # Longer than an outage that we wait out. A successor aborts an open transaction at once.
            transaction_timeout_ms=2 * PATIENCE_S * 1000,
        )

    def consumer(self, **options: Any) -> Consumer:
        usual = {
            "isolation_level": "read_committed",
            "enable_auto_commit": False,
            "check_crcs": False,  # `records.patch` checks them
            "auto_offset_reset": "earliest",
        }
        return Consumer(**self._client(**usual | {"fetch_max_wait_ms": 200} | options))

    @asynccontextmanager
    async def admin(self) -> AsyncIterator[Admin]:
        admin = Admin(**self._client())
        try:
            await admin.start()
            yield admin
        finally:
            await admin.close()

    async def check(self) -> None:
        """Refuse, with the cause, if none of the brokers lets us in."""
        try:
            hosts = collect_hosts(self.address, randomize=False)
        except ValueError:
            raise StopoutError(
                f"--broker must be HOST:PORT, or several with commas, not {self.address!r}"
            ) from None
        given = [(host, port) for host, port, _ in hosts]
        advertised = await self._greet_any(given, "")
        if not set(given).intersection(advertised):
            await self._greet_any(advertised, " (the address in its advertised.listeners)")

    async def _greet_any(self, addresses: list[tuple[str, int]], whose: str) -> list[tuple[str, int]]:
        problem = "Kafka names no broker that is up"
        for host, port in addresses:
            try:
                return await connection.greet(host, port, **self._security)
            except (OSError, KafkaError, OverflowError, UnicodeError) as error:
                problem = f"cannot use Kafka at {host}:{port}{whose}: {self._explain(error)}"
        raise StopoutError(problem)

    def _explain(self, error: Exception) -> str:
        if isinstance(error, ssl.SSLCertVerificationError):
            remedy = "name the issuer's with --tls-ca"
            if error.verify_code in _WRONG_NAME:
                remedy = "give --broker the name that the certificate has"
            elif self.ca:
                remedy = f"check that it is valid, and issued by the one in {self.ca}"
            return f"its certificate is not trusted ({error.verify_message}); {remedy}"
        if isinstance(error, TokenError):
            return str(error.args[0])
        if isinstance(error, SaslAuthenticationFailed):
            check = (
                "whether it accepts this client's token" if self.tokens else "the SASL username and password"
            )
            return f"authentication failed; check {check}"
        if isinstance(error, UnsupportedSaslMechanismError):
            return "it does not offer this --sasl-mechanism"
        if isinstance(error, ConnectionRefusedError):
            return "nothing listens there; start Kafka, or name it with --broker"
        return f"{error!r}; check the address, and whether it wants TLS, a client certificate or SASL"

    def run[T](self, work: Coroutine[Any, Any, T]) -> T:
        """Do a verb's work with this broker, and turn Kafka's errors into one line."""

        async def checked() -> T:
            await self.check()
            return await work

        try:
            with asyncio.Runner(loop_factory=_new_loop) as runner:
                return runner.run(_surely_cancellable(checked()))
        except (KafkaError, TimeoutError) as error:
            raise StopoutError(f"Kafka at {self.address} failed: {error!r}") from None
        finally:
            work.close()


async def _surely_cancellable[T](work: Coroutine[Any, Any, T]) -> T:
    """Ctrl-C cancels once, and aiokafka swallows a cancellation that comes while it closes a client."""
    task = asyncio.create_task(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        while task.cancel():
            await asyncio.wait([task], timeout=_CLEAN_UP_S)
        await asyncio.gather(task, return_exceptions=True)  # or its last error would be printed at exit
        raise


def _new_loop() -> asyncio.AbstractEventLoop:
    try:
        import uvloop
    except ImportError:  # Windows
        return asyncio.new_event_loop()
    return uvloop.new_event_loop()
