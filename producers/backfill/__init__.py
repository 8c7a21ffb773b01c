"""A backfill gives learners their history, from a log or from another app, and publishes nothing."""
