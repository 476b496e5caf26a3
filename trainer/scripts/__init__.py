"""Runs a user's script as it is, and makes a run of each Algorithm that it builds."""
