"""Parquet data sets that a spec can name for offline training."""
