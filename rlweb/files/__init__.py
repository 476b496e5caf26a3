"""Keeps the files that the user's code writes, and lists, previews and serves them."""
