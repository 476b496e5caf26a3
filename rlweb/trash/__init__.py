"""Deleted runs and sweeps, for as long as they can be restored."""
