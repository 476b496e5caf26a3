"""Starts a job's driver and Ray's workers as forks of a process that has done the imports.

Ray starts `client` where it would start Python. That asks `server` for a fork, and stands in for
the fork until it ends. `template` says what is imported, and makes a fork into the process that
was asked for. If there is no server, or a fork would differ from a new Python, the client becomes
that Python itself.
"""
