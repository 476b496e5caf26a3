"""A policy served over HTTP to simulators that step themselves.

Importing this loads the client alone, which needs only Python's standard library.
"""

from trainer.external.client import PolicyClient, PolicyError

__all__ = ["PolicyClient", "PolicyError"]
