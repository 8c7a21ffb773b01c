"""Shares the partitions evenly among workers, and moves only those that must move."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment, ConsumerProtocolMemberMetadata

from models.engine import row


class Claim(msgspec.Struct):
    """A worker holds these partitions, as of this generation of the group."""

    generation: int
    partitions: list[int]


def assign_evenly(partitions: Iterable[int], claims: Mapping[str, Claim]) -> dict[str, list[int]]:
    free, shares = set(partitions), dict[str, list[int]]()
    least, extra = divmod(len(free), len(claims))
    # A worker that was frozen may claim what has since gone to another.
    for member in sorted(claims, key=lambda member: -claims[member].generation):
        shares[member] = sorted(free.intersection(claims[member].partitions))
        free.difference_update(shares[member])
    fullest = sorted(shares, key=lambda member: -len(shares[member]))
    due = {member: least + (rank < extra) for rank, member in enumerate(fullest)}
    for member, held in shares.items():
        free.update(held[due[member] :])
        del held[due[member] :]
    for member, held in shares.items():
        held += [free.pop() for _ in range(due[member] - len(held))]
    return shares


class StickyAssignor:
    """aiokafka's own sticky assignor never learns the generation, so it cannot tell a stale claim."""

    # Kafka keeps workers with different names here out of one group. So the name changes with the
    # rows' format: a worker must never be handed a partition whose rows it cannot read.
    name = f"stopout-sticky-{row.VERSION}"

    def __init__(self, claim: Callable[[], Claim]) -> None:
        self._claim = claim

    def metadata(self, topics: Iterable[str]) -> Any:
        return ConsumerProtocolMemberMetadata(0, list(topics), msgspec.json.encode(self._claim()))

    def assign(self, cluster: Any, members: Mapping[str, Any]) -> dict[str, Any]:
        (topic,) = next(iter(members.values())).subscription
        claims = {name: msgspec.json.decode(each.user_data, type=Claim) for name, each in members.items()}
        shares = assign_evenly(cluster.partitions_for_topic(topic) or (), claims)
        return {
            name: ConsumerProtocolMemberAssignment(0, [(topic, held)], b"") for name, held in shares.items()
        }

    def on_assignment(self, assignment: Any) -> None:
        pass
