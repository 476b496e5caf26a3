"""Runs and their jobs: lifecycle, queue, logs and checkpoints."""
