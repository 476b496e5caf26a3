"""Spoils real runs in known ways, and scores the findings. `__main__` says how to run it."""
