"""Checks: small jobs that try a spec's environment and modules, and train nothing."""
