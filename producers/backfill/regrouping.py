"""This module deals an app's rows out to another number of partitions."""

from collections.abc import Sequence

from models.engine.erasure import KEY_PREFIX
from models.engine.history import erased_at
from models.errors import StopoutError
from producers.partitioners import Partitioner, partitions_for
from producers.survey.homes import Homes, answers
from producers.survey.tables import Table


def regrouped(
    tables: Sequence[Table], count: int, partitioner: Partitioner | None
) -> list[dict[bytes, bytes]]:
    """Put each row where the platform will send its learner, and what erasures left in every partition."""
    if count == len(tables) and not partitioner:
        return [table.rows for table in tables]
    rows, erasures = dict[bytes, bytes](), dict[bytes, bytes]()
    for table in tables:
        for key, stored in table.rows.items():
            found, rank = (erasures, erased_at) if key.startswith(KEY_PREFIX) else (rows, answers)
            found[key] = max(found[key], stored, key=rank) if key in found else stored

    learners = list(rows)
    candidates = [partitioner] if partitioner else Homes(len(tables), tables).partitioners()
    placements = [partitions_for(learners, count, each) for each in candidates]
    # A second copy of a live row would have its open session abandoned, so there is no room for doubt.
    if not placements or placements[0] != placements[-1]:
        raise StopoutError(
            "the rows do not show how the platform chooses partitions. Name its partitioner with "
            "--partitioner: murmur2 for Java's client and Stopout's own verbs, or crc32 for librdkafka"
        )
    groups = [dict(erasures) for _ in range(count)]
    for learner, number in zip(learners, placements[0], strict=True):
        groups[number][learner] = rows[learner]
    return groups
