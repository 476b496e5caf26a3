"""Checks: small jobs that try a spec's environment and modules before it is launched."""
