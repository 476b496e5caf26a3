"""Turns RLlib configs of 2018 and later into specs. Nothing that they name is imported."""
