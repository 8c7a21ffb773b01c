import asyncio
import json

import pytest

from producers.mapping.messages import Translator
from producers.mapping.options import LogOptions
from stopout.gateway.reader import Reader
from stopout.gateway.recent.membership import Membership
from stopout.gateway.tokens import Scope


def read_at_once(bodies, **options):
    reader = Reader(Translator(LogOptions(**options), keep_unknown=True, date_on_arrival=True))

    async def read():
        return await asyncio.gather(*(reader.read(json.dumps(body).encode()) for body in bodies))

    return asyncio.run(read())


@pytest.mark.parametrize("where", [None, "state <> 'hint'"])
def test_requests_that_are_mapped_together_each_get_their_own_events_and_receipt(where):
    bodies = [
        [{"state": "right"}] * (n % 2) + [{"user": n, "state": "right"}, {"user": n, "state": "hint"}]
        for n in range(8)
    ]
    batches = read_at_once(bodies, columns={"learner_id": "user", "correct": "state = 'right'"}, where=where)
    for number, batch in enumerate(batches):
        events = [json.loads(record.value) for record in batch.records(1, "murmur2", Membership())]
        wanted = [(str(number), correct) for correct in ([True] if where else [True, False])]
        assert [(event["learner_id"], event["correct"]) for event in events] == wanted
        assert [bad.index for bad in batch.receipt.rejected] == [0] * (number % 2)
        assert sum(batch.receipt.skipped.values()) == bool(where)


def test_an_event_that_its_token_s_context_takes_past_the_limit_is_rejected_and_not_lost():
    answer = {"learner_id": "ada", "correct": True}
    (batch,) = read_at_once(
        [[answer | {"context": {"class": 7}}, answer | {"context": {"label": "x" * 495}}]]
    )
    batch.confine(Scope((("class", "7"),)), Membership())
    assert (batch.receipt.accepted, [bad.index for bad in batch.receipt.rejected]) == (1, [1])
