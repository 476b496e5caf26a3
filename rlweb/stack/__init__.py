"""Starts and watches the web server, the worker, the broker and Ray; health; commands."""
