"""Finds the files that the user's code writes, on any node, and sends them to rlweb."""
