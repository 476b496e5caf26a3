"""Environments: which ids exist, how they are built, and what their agents are."""
