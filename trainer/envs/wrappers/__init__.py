"""Wrappers that a job puts around an environment."""
