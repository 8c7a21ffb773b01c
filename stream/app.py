"""The Faust app: its topics, the learners' table, the agent that scores, and the timers."""

import asyncio
from collections.abc import AsyncIterable

from stream import scoring
from stream.faustfix.app import App
from stream.state import history
from stream.state.partition import Fetched, batches
from stream.state.store import TICK_S


def define(app: App) -> None:
    names, serving = app.context.topics, app.context.serving
    events, rejected = app.topic(names.events), app.topic(names.rejected)
    scores, risk, outcomes = app.topic(names.scores), app.topic(names.risk), app.topic(names.outcomes)
    learners = app.Table("learners", changelog_topic=app.topic(names.changelog))
    checkpoints = app.group.checkpoints

    async def apply(output: scoring.Output, read: Fetched | None = None) -> None:
        """Send a partition's messages, and then store its rows and how far it has `read`."""
        await scores.send_many(output.partition, output.scores, output.score_headers)
        await rejected.send_many(output.partition, output.rejected)
        risk.send_with_checkpoint(output.partition, output.alerts)
        outcomes.send_with_checkpoint(output.partition, output.outcomes)
        learners.write(output.partition, output.rows, read)
        checkpoints.hurry_alerts(output.partition)

    @app.agent(events)
    async def score(fetches: AsyncIterable[list[Fetched]]) -> None:
        async for fetch in fetches:
            async with learners.lock:
                for batch in batches(fetch):
                    outputs = scoring.score(app.context, learners, batch)
                    for read, output in zip(batch, outputs, strict=True):
                        await apply(output, read)

    @app.timer(TICK_S)
    async def sweep() -> None:
        async with learners.lock:
            for partition in learners.in_turn("sweep"):
                output = scoring.sweep(app.context, learners, partition, app.group.quiet)
                await apply(output)
                if not all(output.rows.values()):  # an empty row is a learner who has expired
                    # Expiry follows the wall clock, so it must be on record before the learner's next id.
                    await partition.checkpoint()

    @app.timer(TICK_S)
    async def checkpoint() -> None:
        for partition in learners.in_turn("checkpoint"):
            if partition.checkpoint_is_due:
                checkpoints.start(partition)

    @app.task
    async def take_history() -> None:
        async for partition, offer in history.follow(app.context, app.group.partitions):
            async with learners.lock:
                partition.take_history(offer)

    @app.timer(1.0)
    async def swap_model() -> None:
        if model := await asyncio.to_thread(serving.look_for_new):
            async with learners.lock:
                # Else a crash would have the new model score events that the old one has scored.
                await checkpoints.take_all()
                serving.adopt(model)
