"""Parquet data sets, registered or recorded, that a spec can name for offline training."""
