"""Metric series: storage, thinning and export."""
