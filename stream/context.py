"""What a worker's partitions share."""

from dataclasses import dataclass

from stream.broker import Broker
from stream.metrics import Metrics
from stream.sender import Sender
from stream.serving import Serving
from stream.topics import Topics


@dataclass
class Context:
    broker: Broker
    topics: Topics
    partitions: int
    retention_ms: int
    serving: Serving
    sender: Sender
    metrics: Metrics
