"""The load test makes traffic from a log, sends it on schedule, and times it until its scores are read."""
