"""Runs and their jobs: launch, stop, resume, fork, search and labels."""
