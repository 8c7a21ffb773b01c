"""Examines a deployment. It only reads: it joins no group, commits nothing and creates no topic."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from aiokafka.errors import KafkaError

from models.bundle import Bundle
from models.errors import StopoutError
from models.schema.decode import Batch
from stopout.admin.doctor import cluster, state, traffic, workers
from stopout.admin.doctor.findings import Finding
from stopout.admin.retention import granted, retention
from stream.kafka.broker import Broker
from stream.kafka.reading import members
from stream.kafka.tails import latest
from stream.kafka.topics import Topics, partition_counts

# Someone is waiting for the answer, so an outage is reported and not waited out.
_CONNECT_S, _CHECKS_S = 15, 90


async def examine(broker: Broker, topics: Topics, model: Path | None) -> list[Finding]:
    found, bundle = [], None
    if model is None:
        found.append(Finding("model", "warning", "no bundle was checked", "Name the workers' with --model"))
    else:
        try:
            bundle = Bundle.load(model)
            found.append(Finding("model", "ok", f"{model} is the model {bundle.id}"))
        except StopoutError as error:
            found.append(Finding("model", "problem", str(error), "Name a bundle that `stopout train` wrote"))

    found.append(await _reach(broker))
    if found[-1].status == "ok":
        try:
            async with asyncio.timeout(_CHECKS_S):
                async for finding in _checks(broker, topics, bundle):
                    found.append(finding)
        except (KafkaError, StopoutError, TimeoutError) as error:
            cause = error if isinstance(error, StopoutError) else repr(error)
            remedy = "Give this user the ACLs in docs/kafka.md, and see that every broker is up"
            found.append(Finding("access", "problem", f"the checks stopped early: {cause}", remedy))
    return found


async def _reach(broker: Broker) -> Finding:
    try:
        await broker.check()
    except StopoutError as error:
        return Finding("broker", "problem", str(error), "Use the same Kafka flags as a worker that connects")
    try:
        async with asyncio.timeout(_CONNECT_S), broker.admin() as admin:
            nodes = (await admin.describe_cluster())["brokers"]
            for node in nodes:
                host = f"[{node['host']}]" if ":" in node["host"] else node["host"]
                await replace(broker, address=f"{host}:{node['port']}").check()
    except (KafkaError, StopoutError, TimeoutError) as error:
        message = f"{broker.address} answers, but an address that Kafka gives its clients does not: {error}"
        remedy = "Set each broker's advertised.listeners to an address that the workers can reach"
        return Finding("broker", "problem", message, remedy)
    user = f" as {broker.username}" if broker.username else ""
    return Finding("broker", "ok", f"connected{user} to every broker ({len(nodes)})")


async def _checks(broker: Broker, topics: Topics, bundle: Bundle | None) -> AsyncIterator[Finding]:
    yield cluster.encryption(broker)
    async with broker.admin() as admin:
        counts = await partition_counts(admin)
        configs = await granted(admin, topics)
        async for finding in cluster.check_topics(admin, topics, configs):
            yield finding
    running = await members(broker, topics.app)
    if topics.changelog in counts:
        yield await state.erasure(broker, topics, retention(topics, configs), bool(running))
        if bundle:
            yield await state.history(broker, topics, bundle)
    sample = traffic.sample_of({})
    if topics.events in counts:
        yield workers.staffing(running or 0, counts[topics.events], topics.app)
        if running is not None:
            yield await workers.lag(broker, topics)
        records = await latest(broker, topics.events, traffic.RECORDS)
        sample = traffic.sample_of(records, bundle.own_fields if bundle else ())
        for finding in traffic.check(sample):
            yield finding
    if bundle:
        if running and topics.scores in counts:
            async for finding in workers.served(broker, topics, bundle):
                yield finding
        for finding in _fit(bundle, sample.batch):
            yield finding


def _fit(bundle: Bundle, batch: Batch) -> Iterator[Finding]:
    # The worker's image has no Polars, but it is where the other checks are most wanted.
    if find_spec("polars"):
        from stopout.admin.doctor import fit

        yield from fit.check(bundle, batch)
    else:
        message = "the input was not compared with the model's training, which needs polars"
        yield Finding("fields", "warning", message, "Run this from the full image")
