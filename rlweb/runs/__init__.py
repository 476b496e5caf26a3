"""Runs, their jobs and their checkpoints: launch, stop, resume, fork, search and labels."""
