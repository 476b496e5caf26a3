"""Moves jobs through their states: the queue, submission to Ray, reports and retries."""
