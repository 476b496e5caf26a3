"""Tries an environment out before it is trained on: its spaces, and random play."""
