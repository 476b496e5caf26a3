"""The actors that train, check, play and serve, and what only they use."""
