"""What is amiss with a run, in words, and the webhooks that tell of it."""
