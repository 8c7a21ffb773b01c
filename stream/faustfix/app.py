"""Faust with our consumer, producer and Store in place of its own. docs/faust.md gives the reasons."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import faust
from faust.app.base import BootStrategy
from mode import ServiceT

from stream.context import Context
from stream.faustfix.records import Headers
from stream.kafka.sender import Encoded
from stream.monitoring.vitals import die
from stream.state.group import Group
from stream.state.store import LearnerTable


class Topic(faust.Topic):
    """Records come and go in batches, because Faust spends about 50 µs on each item of a stream."""

    app: App

    def __aiter__(self) -> Any:
        return self if self.is_iterator else self.clone(is_iterator=True)

    async def __anext__(self) -> Any:
        """The agent fetches when it is ready, so there is no queue for a rebalance to discard."""
        return await self.app.group.fetch()

    async def send_many(self, partition: int, records: Encoded, headers: Sequence[Headers] = ()) -> None:
        await self.app.context.sender.send(self.get_topic_name(), partition, *records, headers)

    def send_with_checkpoint(self, partition: int, records: Encoded) -> None:
        """These are committed with the rows that they came from, and so arrive exactly once."""
        self.app.group.partitions[partition].send_with_checkpoint(self.get_topic_name(), records)


class _AgentsOnly(BootStrategy):
    def server(self) -> Iterable[ServiceT]:
        return self.agents()


class App(faust.App):
    BootStrategy, mundane_level = _AgentsOnly, "debug"
    topic: Callable[..., Topic]
    Table: Callable[..., LearnerTable]
    task: Callable[[Callable[[], Awaitable[None]]], object]
    timer: Callable[[float], Callable[[Callable[[], Awaitable[None]]], object]]

    def __init__(self, context: Context) -> None:
        super().__init__(context.topics.app, Topic=Topic, Table=LearnerTable, web_enabled=False)
        self.context = context

    @cached_property
    def group(self) -> Group:
        (table,) = self.tables.values()
        return Group(self.context, table.data, self.add_future)

    async def crash(self, reason: BaseException) -> None:
        """A timer or a checkpoint has failed."""
        die(reason)

    async def _on_agent_error(self, _agent: object, exc: BaseException) -> None:
        """Faust would restart the agent, and skip the batch."""
        die(exc)

    async def on_first_start(self) -> None:
        """Faust would create data folders in the working directory, which may be read-only."""

    async def on_start(self) -> None:
        self.finalize()
        await self.context.sender.producer.start()
        self.context.rejected_bytes = await self.context.sender.limit(self.context.topics.rejected)
        await self.group.join()

    async def on_started(self) -> None:
        await self.on_started_init_extra_tasks()

    async def on_stop(self) -> None:
        await self.group.on_partitions_revoked(())

    async def on_shutdown(self) -> None:
        await self.group.leave()
        await self.context.sender.producer.stop()
