"""This package reads xAPI statements and Caliper events as our events. It uses no I/O and no clock."""

from producers.standards.identity import learner_hash
from producers.standards.messages import Origin, Standards

__all__ = ["Origin", "Standards", "learner_hash"]
