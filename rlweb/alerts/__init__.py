"""A run's diagnosis, and the webhooks that are told of its findings and its end."""
