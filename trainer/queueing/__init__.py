"""The queue before a learner: oldest first, drop oldest, and an exact account of any kind."""
