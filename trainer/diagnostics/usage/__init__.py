"""Measures where a job's time goes, and the CPU, memory and GPU that each of its actors uses."""
