"""The queue in front of a learner, and the counts of what passes through it."""
