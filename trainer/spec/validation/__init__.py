"""Finds what is wrong with a spec. `checking` runs all of the checks."""
