"""Takes jobs' events and hands them to runs, metrics and episodes."""
